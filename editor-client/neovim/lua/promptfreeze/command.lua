-- :Promptfreeze and its subcommands.
local actions = require('promptfreeze.actions')
local connection = require('promptfreeze.connection')
local pages = require('promptfreeze.pages')
local program = require('promptfreeze.program')
local promptfreeze = require('promptfreeze')
local tasks = require('promptfreeze.tasks')
local text = require('promptfreeze.text')

local M = {}

local MOST_LISTED = 100
local REOPEN = {
  id = 'reopen',
  name = 'reopen',
  run = function(task)
    connection.request('reopenTask', { taskId = task.taskId })
  end,
}

local function once_connected(run)
  return function(task_id)
    promptfreeze.start()
    connection.when_connected(function()
      run(task_id)
    end)
  end
end

local function choose_and_run(action, task_id, among)
  local candidates = vim.tbl_filter(function(task)
    return task.taskId == task_id or (not task_id and actions.offered(task, action))
  end, among)
  if #candidates == 0 then
    local lacking = task_id and 'has the id ' .. task_id or 'offers ' .. action.name
    return text.notify(tasks.problem or ('No task of this workspace %s.'):format(lacking), vim.log.levels.WARN)
  elseif #candidates == 1 then
    return actions.run(candidates[1], action)
  end
  vim.ui.select(candidates, {
    kind = 'promptfreeze.task',
    prompt = ('Task to %s:'):format(action.name),
    format_item = function(task)
      return text.line(('%s: %s'):format(text.title(task), task.view.status))
    end,
  }, function(task)
    if task then
      actions.run(task, action)
    end
  end)
end

local subcommands = {
  status = function()
    promptfreeze.start()
    require('promptfreeze.window').open()
  end,
  report = once_connected(pages.report),
  import = once_connected(function()
    program.import(pages.report)
  end),
  reopen = once_connected(function(task_id)
    tasks.ask({ limit = MOST_LISTED + #tasks.list }, function(all)
      choose_and_run(REOPEN, task_id, all)
    end)
  end),
  log = function()
    vim.cmd('tab sview ' .. vim.fn.fnameescape(vim.lsp.log.get_filename()))
  end,
  restart = promptfreeze.restart,
  stop = promptfreeze.stop,
}
local takes_task = {}
for _, action in ipairs(actions.all) do
  takes_task[action.name] = true
  subcommands[action.name] = once_connected(function(task_id)
    tasks.reload(function()
      choose_and_run(action, task_id, tasks.list)
    end)
  end)
end

local names = vim.tbl_keys(subcommands)
table.sort(names)

function M.run(name, task_id)
  local subcommand = subcommands[name or 'status']
  if not subcommand then
    local message = ('There is no subcommand %s. Use one of: %s.'):format(name, table.concat(names, ', '))
    return text.notify(message, vim.log.levels.ERROR)
  end
  subcommand(task_id)
end

function M.complete(lead, line)
  local name = line:match('P%a*%s+(%S+)%s')
  local words = name and {} or names
  for _, task in ipairs(takes_task[name] and tasks.list or {}) do
    table.insert(words, task.taskId)
  end
  return vim.tbl_filter(function(word)
    return vim.startswith(word, lead)
  end, words)
end

return M
