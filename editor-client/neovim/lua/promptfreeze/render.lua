-- The status window's content, as rows: { chunks = { { text, highlight? }, … }, task?, uri? }.
local actions = require('promptfreeze.actions')
local text = require('promptfreeze.text')

local M = {}

local MAX_FILES = 8
local NO_BREAK_SPACE = '\194\160'
local BARS = { '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█' }
local STYLES = {
  ok = { icon = '✓', highlight = 'PromptfreezeOk' },
  info = { icon = '•', highlight = 'PromptfreezeInfo' },
  warning = { icon = '⚠', highlight = 'PromptfreezeWarning' },
}

local function style(severity)
  return STYLES[severity] or STYLES.info
end

local function countdown(seconds)
  if seconds <= 0 then
    return 'Probably expired'
  end
  seconds = math.ceil(seconds)
  return ('Warm for about %d:%02d'):format(seconds / 60, seconds % 60)
end

local function chart(rates)
  return table.concat(vim.tbl_map(function(rate)
    return BARS[1 + math.floor(rate * (#BARS - 1) + 0.5)]
  end, rates))
end

local function add_freshness(task, field)
  local button = task.view.button
  local label = 'Prompt'
  for _, summary in ipairs(button.summaries) do
    field(label, summary, 'PromptfreezeWarning')
    label = ''
    local change = vim.iter(task.freshness.changes):find(function(change)
      return change.summary == summary
    end)
    local items = change and change.items or {}
    for _, item in ipairs(vim.list_slice(items, 1, MAX_FILES)) do
      field('', ('  %s (%s)'):format(item.name, item.change), item.uri and 'PromptfreezeFile', item.uri)
    end
    field('', #items > MAX_FILES and ('  %d more'):format(#items - MAX_FILES) or nil, 'PromptfreezeMuted')
  end
  field('', button.more, 'PromptfreezeMuted')
end

local function add_details(rows, task, now)
  local function field(label, value, highlight, uri)
    if value then
      local chunks = { { ('  %-11s'):format(label), 'PromptfreezeMuted' }, { value, highlight } }
      table.insert(rows, { chunks = chunks, task = task, uri = uri })
    end
  end
  local view, health = task.view, task.health
  field('Model', view.subtitle)
  add_freshness(task, field)
  field('Cache', view.banner.title, style(view.banner.severity).highlight)
  field('', view.banner.detail)
  field('', view.banner.remedy)
  field('Hit rates', #health.recentHitRates > 1 and chart(health.recentHitRates) or nil)
  field('Expiry', health.warmUntil and countdown(health.warmUntil - now))
  field('Last miss', view.lastMiss)
  field('Cost', view.cost)
  field('Keep-warm', view.keepWarm)
  for _, notice in ipairs(view.notices) do
    field('Notice', notice, 'PromptfreezeInfo')
  end
  for _, problem in ipairs(task.problems) do
    field('Problem', problem.message, 'PromptfreezeWarning', problem.uri)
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
    local look = style(task.view.severity)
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
