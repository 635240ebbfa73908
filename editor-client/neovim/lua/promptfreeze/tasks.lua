-- The open tasks of the workspace folders, as the daemon last described them.
local config = require('promptfreeze.config')
local connection = require('promptfreeze.connection')
local text = require('promptfreeze.text')

local M = {
  --- Most recently used first.
  list = {},
  --- Why the latest listing is incomplete, if it is.
  problem = nil,
}

local COALESCE_MS = 100

local due, must_list = false, false
local updates = {} -- by task id, since the last drawing
local asked, answered = 0, 0

local function announce_new_warnings(tasks)
  local before = {}
  for _, task in ipairs(M.list) do
    before[task.taskId] = task.view.banner.severity
  end
  for _, task in ipairs(tasks) do
    -- A task that was already in a warning when it was first listed is left to the statusline.
    if task.view.banner.severity == 'warning' and (before[task.taskId] or 'warning') ~= 'warning' then
      local message = ('%s: %s. See :Promptfreeze'):format(text.title(task), (task.view.banner.title:gsub('%.$', '')))
      text.notify(message, vim.log.levels.WARN)
    end
  end
end

local function is_later(a, b)
  return a.updatedAt > b.updatedAt or (a.updatedAt == b.updatedAt and a.taskId < b.taskId)
end

local function publish(tasks, problem)
  table.sort(tasks, is_later)
  if config.notify then
    announce_new_warnings(tasks)
  end
  M.list, M.problem = tasks, problem
  vim.api.nvim_exec_autocmds('User', { pattern = 'PromptfreezeChanged', modeline = false })
  vim.cmd.redrawstatus({ bang = true })
end

function M.find(task_id)
  return vim.iter(M.list):find(function(task)
    return task.taskId == task_id
  end)
end

--- List the tasks of all folders and their subfolders, then call `done(tasks, problem?)`.
function M.ask(params, done)
  local remaining, by_id, problem = #connection.folders + 1, {}, nil
  local function finish_one()
    remaining = remaining - 1
    if remaining == 0 then
      local tasks = vim.tbl_values(by_id)
      table.sort(tasks, is_later)
      done(tasks, problem)
    end
  end
  for _, uri in ipairs(connection.folders) do
    connection.request('listTasks', vim.tbl_extend('error', params, { workspace = uri, subfolders = true }), function(result)
      for _, task in ipairs(result.tasks) do
        by_id[task.taskId] = task -- one folder may lie in another
      end
      finish_one()
    end, function(message)
      problem = message
      finish_one()
    end)
  end
  finish_one()
end

--- List the open tasks now, then call `done`.
function M.reload(done)
  asked, updates = asked + 1, {}
  local mine = asked
  M.ask({ includeClosed = false, follow = true }, function(tasks, problem)
    if mine > answered then
      answered = mine
      publish(tasks, problem)
    end
    if done then
      done()
    end
  end)
end

local function apply_updates()
  local tasks = vim.tbl_filter(function(task)
    return not updates[task.taskId]
  end, M.list)
  for _, update in pairs(updates) do
    if update.task and not update.task.closed then
      table.insert(tasks, update.task)
    end
  end
  updates = {}
  publish(tasks)
end

--- Without `update`, the connection or its folders have changed.
function M.on_change(update)
  if connection.state ~= 'connected' then
    answered = asked -- what a lost connection still answers is out of date
    return publish({})
  end
  -- A listing that is on its way may be older than the update.
  if update and answered == asked and not M.problem then
    updates[update.taskId] = update
  else
    must_list = true
  end
  if not due then
    due = true
    vim.defer_fn(function()
      local act = must_list and M.reload or apply_updates
      due, must_list = false, false
      if connection.state == 'connected' then
        act()
      end
    end, COALESCE_MS)
  end
end

return M
