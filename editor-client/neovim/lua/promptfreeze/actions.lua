-- What can be done to a task, keyed by the daemon's names in Task.actions.
local buffers = require('promptfreeze.buffers')
local connection = require('promptfreeze.connection')
local pages = require('promptfreeze.pages')
local text = require('promptfreeze.text')

local M = {}

local function write(buffer, content)
  local lines = vim.split(content, '\n', { plain = true })
  if vim.api.nvim_buf_is_valid(buffer) and not vim.deep_equal(lines, vim.api.nvim_buf_get_lines(buffer, 0, -1, false)) then
    buffers.write_lines(buffer, lines)
  end
end

local function create(task, which, content)
  local buffer = buffers.create(('promptfreeze://%s/%s'):format(text.line(task.taskId), which))
  vim.bo[buffer].modifiable = false
  write(buffer, content)
  buffers.end_with(buffer, task.taskId)
  return buffer
end

local function open(split, buffer)
  buffers.open(split, buffer)
  vim.bo[buffer].filetype = 'markdown'
  vim.wo[0][0].conceallevel = 0
end

local function open_for_diff(split, buffer)
  open(split, buffer)
  vim.cmd.diffthis()
  vim.wo[0][0].wrap = true -- a rule is often one long line
end

local function show(task)
  connection.request('inspectPrompt', { taskId = task.taskId }, function(prompt)
    open('tab', create(task, 'prompt', prompt.document))
  end)
end

local function diff(task)
  connection.request('previewRefresh', { taskId = task.taskId }, function(preview)
    if preview.frozen == preview.current then
      return text.notify(text.title(task) .. ': the frozen and the current prompt read the same.')
    end
    local frozen = create(task, 'frozen', preview.frozen)
    local current = create(task, 'current', preview.current)
    open_for_diff('tab', frozen)
    open_for_diff('vertical rightbelow', current)
    buffers.follow(current, task.taskId, function()
      connection.request('previewRefresh', { taskId = task.taskId }, function(latest)
        write(frozen, latest.frozen)
        write(current, latest.current)
      end, function() end) -- an observed task that is fresh again has no diff
    end)
  end)
end

local function explain(task)
  pages.timeline(task.taskId)
end

local function report_status(task)
  text.notify(('%s: %s'):format(text.title(task), task.view.status))
end

local function refresh(task)
  connection.request('previewRefresh', { taskId = task.taskId }, function(preview)
    local offers = vim.tbl_filter(function(offer)
      return offer.available
    end, preview.strategies)
    local changes = table.concat(preview.summaries, '; ')
    local heading = text.title(task) .. (changes == '' and '' or (' (%s)'):format(changes))
    vim.ui.select(offers, {
      kind = 'promptfreeze.refresh',
      prompt = text.line(('%s: %s'):format(heading, task.view.button.confirmation)),
      format_item = function(offer)
        return text.line(('%s: %s'):format(offer.label, offer.detail))
      end,
    }, function(offer)
      if not offer then
        return
      end
      local params = { taskId = task.taskId, strategy = offer.strategy, previewId = preview.previewId }
      connection.request('refreshPrompt', params, report_status, function(message, reason)
        local is_outdated = reason == 'preview_outdated'
        text.notify(message, is_outdated and vim.log.levels.WARN or vim.log.levels.ERROR)
        if is_outdated then
          refresh(task)
        end
      end)
    end)
  end)
end

local function set_paused(paused)
  return function(task)
    connection.request('pauseKeepWarm', { taskId = task.taskId, paused = paused }, function(updated)
      text.notify(('%s: %s'):format(text.title(updated), updated.view.keepWarm or updated.view.status))
    end)
  end
end

local function close(task)
  connection.request('closeTask', { taskId = task.taskId })
end

local function delete(task)
  local prompt = ('Delete "%s" with its history? This cannot be undone.'):format(text.title(task))
  vim.ui.select({ 'Keep it', 'Delete it' }, { kind = 'promptfreeze.delete', prompt = prompt }, function(choice)
    if choice == 'Delete it' then
      connection.request('deleteTask', { taskId = task.taskId })
    end
  end)
end

--- `name` is the subcommand, and `key` the status window's key. One that `leaves` opens another window.
--- One without an `id` is open to every task.
M.all = {
  { id = 'refresh', name = 'refresh', key = 'r', run = refresh },
  { id = 'diff', name = 'diff', key = 'd', run = diff, leaves = true },
  { id = 'show', name = 'show', key = 's', run = show, leaves = true },
  { name = 'explain', key = 'e', run = explain, leaves = true },
  { id = 'pauseKeepWarm', name = 'pause', key = 'p', run = set_paused(true) },
  { id = 'resumeKeepWarm', name = 'resume', key = 'P', run = set_paused(false) },
  { id = 'close', name = 'close', key = 'C', run = close },
  { id = 'delete', name = 'delete', key = 'D', run = delete },
}

function M.offered(task, action)
  return not action.id or vim.list_contains(task.actions, action.id)
end

function M.run(task, action)
  if M.offered(task, action) then
    action.run(task)
  else
    text.notify(('"%s" does not offer %s.'):format(text.title(task), action.name), vim.log.levels.WARN)
  end
end

return M
