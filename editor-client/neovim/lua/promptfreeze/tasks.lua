-- The open tasks of the workspace folders, as the daemon last listed them.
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

local due = false
local asked, answered = 0, 0

local function announce_new_warnings(tasks)
  local before = {}
  for _, task in ipairs(M.list) do
    before[task.taskId] = task.health.status
  end
  for _, task in ipairs(tasks) do
    -- A task that was already in a warning when it was first listed is left to the statusline.
    if task.health.status == 'warning' and (before[task.taskId] or 'warning') ~= 'warning' then
      local message = ('%s: %s. See :Promptfreeze'):format(text.title(task), (task.view.banner.title:gsub('%.$', '')))
      text.notify(message, vim.log.levels.WARN)
    end
  end
end

local function publish(tasks, problem)
  if config.notify then
    announce_new_warnings(tasks)
  end
  M.list, M.problem = tasks, problem
  vim.api.nvim_exec_autocmds('User', { pattern = 'PromptfreezeChanged', modeline = false })
  vim.cmd.redrawstatus({ bang = true })
end

--- List the tasks now, then call `done`.
function M.reload(done)
  asked = asked + 1
  local mine, remaining, tasks, problem = asked, #connection.folders + 1, {}, nil
  local function finish_one()
    remaining = remaining - 1
    if remaining > 0 then
      return
    end
    if mine > answered then
      answered = mine
      table.sort(tasks, function(a, b)
        return a.updatedAt > b.updatedAt or (a.updatedAt == b.updatedAt and a.taskId < b.taskId)
      end)
      publish(tasks, problem)
    end
    if done then
      done()
    end
  end
  for _, uri in ipairs(connection.folders) do
    connection.request('listTasks', { workspace = uri, includeClosed = false }, function(result)
      vim.list_extend(tasks, result.tasks)
      finish_one()
    end, function(message)
      problem = message
      finish_one()
    end)
  end
  finish_one()
end

function M.on_change()
  if connection.state ~= 'connected' then
    answered = asked -- what a lost connection still answers is out of date
    return publish({})
  end
  if not due then
    due = true
    vim.defer_fn(function()
      due = false
      if connection.state == 'connected' then
        M.reload()
      end
    end, COALESCE_MS)
  end
end

return M
