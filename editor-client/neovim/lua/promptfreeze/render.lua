-- The status window's content, as rows: { chunks = { { text, highlight? }, … }, task?, uri? }.
local actions = require('promptfreeze.actions')
local text = require('promptfreeze.text')

local M = {}

local NO_BREAK_SPACE = '\194\160'

local function time_left(seconds)
  seconds = math.max(0, math.ceil(seconds))
  return ('%d:%02d'):format(seconds / 60, seconds % 60)
end

local function add_details(rows, task, now)
  local function field(label, value, highlight, uri)
    local chunks = { { ('  %-11s'):format(label), 'PromptfreezeMuted' }, { value, highlight } }
    table.insert(rows, { chunks = chunks, task = task, uri = uri })
  end
  field('Model', task.view.subtitle)
  local folder = vim.uri_to_fname(task.workspace)
  if folder ~= vim.uv.cwd() then
    field('Folder', vim.fn.fnamemodify(folder, ':~:.'))
  end
  local rates = task.health.recentHitRates
  for _, row in ipairs(task.view.rows) do
    local value = row['until'] and ('%s %s'):format(row.text, time_left(row['until'] - now)) or row.text
    if row.key == 'cache' and row.label ~= '' and #rates > 1 then
      value = value .. '  ' .. table.concat(vim.tbl_map(text.bar, rates))
    end
    field(row.label, value, row.severity ~= 'info' and text.style(row.severity).highlight or nil, row.uri)
    for _, link in ipairs(row.links) do
      field('', '  ' .. link.name, link.uri and 'PromptfreezeFile', link.uri)
    end
  end
  local keys = { { (' '):rep(13) } }
  for _, action in ipairs(actions.all) do
    if actions.offered(task, action) then
      vim.list_extend(keys, {
        { action.key, 'PromptfreezeKey' },
        { NO_BREAK_SPACE .. action.name .. '  ', 'PromptfreezeMuted' },
      })
    end
  end
  table.insert(rows, { chunks = keys, task = task })
end

function M.message(lines)
  return vim.tbl_map(function(line)
    return { chunks = { { line } } }
  end, lines)
end

--- @param is_expanded fun(task: table): boolean
function M.tasks(tasks, is_expanded, now)
  local rows = {}
  for index, task in ipairs(tasks) do
    local look = text.style(task.view.severity)
    local chunks = {
      { look.icon .. ' ', look.highlight },
      { text.title(task), 'PromptfreezeTitle' },
      { '  ' .. task.view.status, look.highlight },
    }
    table.insert(rows, { chunks = chunks, task = task })
    if is_expanded(task) then
      add_details(rows, task, now)
      if index < #tasks then
        table.insert(rows, { chunks = {}, task = task })
      end
    end
  end
  return rows
end

return M
