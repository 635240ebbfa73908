local config = require('promptfreeze.config')
local connection = require('promptfreeze.connection')
local tasks = require('promptfreeze.tasks')
local text = require('promptfreeze.text')

local M = {}

local OPTION_TYPES = { executable = 'string', autostart = 'boolean', notify = 'boolean', root_markers = 'table' }

--- Optional: the defaults need no call.
function M.setup(options)
  local executable = config.executable
  for name, value in pairs(options or {}) do
    if not OPTION_TYPES[name] then
      error(('promptfreeze: there is no option `%s`. See :help promptfreeze-options'):format(name), 2)
    end
    vim.validate(name, value, OPTION_TYPES[name])
    config[name] = value
  end
  if config.executable ~= executable and connection.state ~= 'stopped' then
    M.restart()
  end
end

function M.start()
  local group = vim.api.nvim_create_augroup('promptfreeze', {})
  vim.api.nvim_create_autocmd({ 'DirChanged', 'BufReadPost', 'BufDelete' }, {
    group = group,
    callback = vim.schedule_wrap(function(event)
      connection.update_folders()
      if event.event == 'BufReadPost' then
        connection.restore_diagnostics(event.match)
      end
    end),
  })
  connection.start(tasks.on_change)
end

M.stop = connection.stop

function M.restart()
  M.stop()
  M.start()
end

--- The open tasks as the daemon describes them, most recently used first.
function M.tasks()
  return tasks.list
end

--- The most recently used task in a few words, as plain text. Nil when there is nothing to say.
--- @return { text: string, severity: 'ok'|'info'|'warning' }?
function M.status()
  if connection.state == 'reconnecting' then
    return { text = 'promptfreeze: reconnecting', severity = 'info' }
  elseif connection.state == 'failed' then
    return { text = '⚠ promptfreeze: not running', severity = 'warning' }
  elseif #tasks.list == 0 then
    return nil
  end
  local view = tasks.list[1].view
  local others = vim.iter(tasks.list):skip(1):filter(function(task)
    return task.view.severity == 'warning'
  end)
  local warnings = #others:totable()
  return {
    text = (view.severity == 'warning' and '⚠ ' or '')
      .. text.line(view.status)
      .. (warnings > 0 and (' (+%d ⚠)'):format(warnings) or ''),
    severity = view.severity,
  }
end

--- status(), escaped for 'statusline'.
function M.statusline()
  local status = M.status()
  return status and (status.text:gsub('%%', '%%%%')) or ''
end

return M
