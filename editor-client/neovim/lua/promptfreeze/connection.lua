-- The one LSP client. It attaches to no buffer, so no file's text is ever sent.
local config = require('promptfreeze.config')
local folders = require('promptfreeze.folders')
local text = require('promptfreeze.text')

local M = {
  --- @type 'stopped'|'connecting'|'connected'|'reconnecting'|'failed'
  state = 'stopped',
  --- What went wrong and what to do, in the state `failed`.
  problem = nil,
  --- @type vim.lsp.Client?
  client = nil,
  folders = {},
}

local MAX_FAILED_STARTS = 4
local STEADY_AFTER_MS = 30000

local on_change = function() end
local waiting = {} -- what to run once connected
local diagnostics = {} -- by URI, to show them again in a buffer that was wiped and reopened
local failed_starts, retry_ms = 0, 0
local generation = 0 -- tells a replaced client's callbacks from the current one's

local function set_state(state, problem)
  M.state, M.problem = state, problem
  if problem then
    waiting = {}
    text.notify(problem, vim.log.levels.WARN)
  end
  on_change()
end

function M.executable()
  local path = vim.fn.exepath(vim.fs.normalize(config.executable))
  return path ~= '' and path or nil
end

function M.install_remedy()
  local here = vim.uv.fs_realpath(debug.getinfo(1, 'S').source:sub(2)) or ''
  local clone = here:match('^(.*)[/\\]editor%-client[/\\]neovim[/\\]')
  return ('`%s` was not found. Install it from your clone with `pipx install %s`, or set the `executable` option.'):format(
    config.executable,
    clone and vim.fn.shellescape(clone) or '/path/to/clone'
  ) .. ' Then run :Promptfreeze restart.'
end

local function show_diagnostics(params)
  vim.lsp.diagnostic.on_publish_diagnostics(nil, params, { client_id = M.client.id })
end

local function disconnect()
  generation = generation + 1
  if M.client then
    vim.diagnostic.reset(vim.lsp.diagnostic.get_namespace(M.client.id))
    M.client:stop()
  end
  M.client, diagnostics = nil, {}
end

--- Run the relay. `on_lost(cause?)` takes the place of Neovim's own reports of a refused `initialize` (a stack
--- trace) and of an exit (a warning at every reconnection).
local function start_relay(executable, dispatchers, on_lost)
  local ours = {
    on_exit = function()
      on_lost()
      dispatchers.on_exit(0, 0)
    end,
  }
  local rpc = vim.lsp.rpc.start({ executable, 'serve', '--stdio' }, vim.tbl_extend('force', dispatchers, ours))
  local request = rpc.request
  function rpc.request(method, params, callback, ...)
    return request(method, params, function(error, ...)
      if error and method == 'initialize' then
        return on_lost(error.message)
      end
      return callback(error, ...)
    end, ...)
  end
  return rpc
end

local connect

local function reconnect(uptime_ms, cause)
  failed_starts = M.state == 'connected' and 0 or failed_starts + 1
  disconnect()
  if failed_starts >= MAX_FAILED_STARTS then
    cause = cause or ('`%s serve --stdio` keeps exiting. See :Promptfreeze log.'):format(config.executable)
    return set_state('failed', cause .. ' Then run :Promptfreeze restart.')
  end
  set_state('reconnecting')
  retry_ms = uptime_ms > STEADY_AFTER_MS and 100 or math.min(math.max(2 * retry_ms, 100), STEADY_AFTER_MS)
  local mine = generation
  vim.defer_fn(function()
    if mine == generation then
      connect()
    end
  end, retry_ms)
end

function connect()
  local executable = M.executable()
  if not executable then
    return set_state('failed', M.install_remedy())
  end
  local mine, started_at = generation, vim.uv.now()
  local function if_current(callback)
    return vim.schedule_wrap(function(...)
      if mine == generation and vim.v.exiting == vim.NIL then
        callback(...)
      end
    end)
  end
  local function ignore() end
  local lost = if_current(function(cause)
    reconnect(vim.uv.now() - started_at, cause)
  end)
  M.folders = folders.find()
  local id = vim.lsp.start({
    name = 'promptfreeze',
    cmd = function(dispatchers)
      return start_relay(executable, dispatchers, lost)
    end,
    workspace_folders = #M.folders > 0 and folders.as_lsp(M.folders) or nil,
    init_options = { promptfreeze = { ownUi = true } },
    handlers = {
      ['promptfreeze/taskUpdated'] = if_current(function(_, update)
        on_change(update)
      end),
      ['promptfreeze/tasksChanged'] = ignore,
      ['promptfreeze/freshnessChanged'] = ignore,
      ['promptfreeze/cacheHealthChanged'] = ignore,
      ['textDocument/publishDiagnostics'] = if_current(function(_, params)
        diagnostics[params.uri] = #params.diagnostics > 0 and params or nil
        show_diagnostics(params)
      end),
    },
    on_init = if_current(function()
      set_state('connected')
      M.update_folders()
      local callbacks = waiting
      waiting = {}
      for _, callback in ipairs(callbacks) do
        callback()
      end
    end),
  }, {
    attach = false,
    reuse_client = function()
      return false
    end,
  })
  M.client = id and vim.lsp.get_client_by_id(id)
  if not M.client then
    set_state('failed', ('`%s` could not be run. Check it, then run :Promptfreeze restart.'):format(executable))
  end
end

--- Connect unless that is done or under way. `listener(update?)` hears of every change of state or task.
function M.start(listener)
  on_change = listener
  if M.state == 'stopped' or M.state == 'failed' then
    failed_starts, retry_ms = 0, 0
    set_state('connecting')
    connect()
  end
end

function M.stop()
  disconnect()
  waiting = {}
  set_state('stopped')
end

function M.when_connected(callback)
  if M.state == 'connected' then
    callback()
  elseif M.state ~= 'failed' and M.state ~= 'stopped' then
    table.insert(waiting, callback)
  end
end

--- Call `promptfreeze/<method>`. A refusal is shown to the user unless `on_error(message, reason?)` is given.
function M.request(method, params, on_result, on_error)
  on_error = on_error or function(message)
    text.notify(message, vim.log.levels.ERROR)
  end
  local sent = M.state == 'connected'
    and M.client:request('promptfreeze/' .. method, params, function(error, result)
      if error then
        on_error(error.message, error.data and error.data.reason)
      elseif on_result then
        on_result(result)
      end
    end)
  if not sent then
    on_error('The daemon is not connected. Try again, or run :Promptfreeze restart.')
  end
end

function M.update_folders()
  if M.state ~= 'connected' then
    return
  end
  local found = folders.find()
  local event = { added = folders.as_lsp(found, M.folders), removed = folders.as_lsp(M.folders, found) }
  if #event.added + #event.removed > 0 then
    M.folders = found
    M.client:notify('workspace/didChangeWorkspaceFolders', { event = event })
    on_change()
  end
end

function M.restore_diagnostics(file)
  local real = vim.uv.fs_realpath(file)
  for uri, params in pairs(diagnostics) do
    if real and vim.uv.fs_realpath(vim.uri_to_fname(uri)) == real then
      show_diagnostics(params)
    end
  end
end

return M
