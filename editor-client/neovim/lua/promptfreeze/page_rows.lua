-- One of the daemon's pages, and `tune`'s plan, as rows: { chunks, uri?, task_id?, tune? }.
local text = require('promptfreeze.text')

local M = {}

local MOST_BARS = 72

local function add(rows, chunks, target)
  table.insert(rows, vim.tbl_extend('force', { chunks = chunks }, target or {}))
end

local function add_heading(rows, title)
  add(rows, {})
  add(rows, { { title, 'PromptfreezeTitle' } })
end

--- One character for each bar, highlighted where it lost something.
local function add_chart(rows, chart)
  local chunks = { { '  ' } }
  for bar in vim.iter(chart.bars):skip(math.max(0, #chart.bars - MOST_BARS)) do
    local size, highlight = 0, 'PromptfreezeInfo'
    for _, part in ipairs(bar.parts) do
      size, highlight = size + part.share, part.shade == 'lost' and 'PromptfreezeWarning' or highlight
    end
    table.insert(chunks, { text.bar(size), highlight })
  end
  table.insert(chunks, { ('  until %s, at most %s'):format(chart['end'], chart.top), 'PromptfreezeMuted' })
  add(rows, chunks)
end

local function add_entry(rows, entry)
  local style, target = text.style(entry.severity), { task_id = entry.taskId }
  add(rows, {
    { style.icon .. ' ', style.highlight },
    { entry.label .. '  ', 'PromptfreezeMuted' },
    { entry.figure or '', style.highlight },
  }, target)
  add(rows, { { '  ' .. entry.text } }, target)
  if entry.remedy then
    add(rows, { { '  ' .. entry.remedy, 'PromptfreezeOk' } }, target)
  end
  for _, link in ipairs(entry.links) do
    add(rows, { { '  ' .. link.name, 'PromptfreezeFile' } }, { uri = link.uri })
  end
end

local function add_table(rows, figures)
  local all, widths = vim.list_extend({ { cells = figures.headings } }, figures.rows), {}
  local function width(cell)
    return vim.api.nvim_strwidth(text.line(cell))
  end
  for _, row in ipairs(all) do
    for column, cell in ipairs(row.cells) do
      widths[column] = math.max(widths[column] or 0, width(cell))
    end
  end
  for index, row in ipairs(all) do
    local chunks = {}
    for column, cell in ipairs(row.cells) do
      local highlight = index == 1 and 'PromptfreezeMuted' or column == 1 and row.taskId and 'PromptfreezeFile'
      local padding = (' '):rep(column < #widths and widths[column] - width(cell) or 0)
      table.insert(chunks, { '  ' .. cell .. padding, highlight or nil })
    end
    add(rows, chunks, { task_id = row.taskId })
  end
end

local function add_offer(rows, offer)
  local target = { tune = offer.changes[1] and not offer.blocked and offer.id or nil }
  add(rows, { { '• ' .. offer.summary }, { target.tune and '  Enter: apply' or '', 'PromptfreezeKey' } }, target)
  if not target.tune then
    return add(rows, { { '  ' .. (offer.blocked or offer.command), 'PromptfreezeMuted' } })
  end
  for _, change in ipairs(offer.changes) do
    for line in vim.gsplit(change.diff, '\n', { plain = true, trimempty = true }) do
      local highlight = ({ ['+'] = 'Added', ['-'] = 'Removed' })[line:sub(1, 1)]
      add(rows, { { '    ' .. line, highlight or 'PromptfreezeMuted' } }, target)
    end
  end
end

local function add_plan(rows, plan)
  -- The page itself has the remedies of misses.
  local offers = vim.tbl_filter(function(offer)
    return not vim.startswith(offer.id, 'fix:')
  end, plan.actions)
  if offers[1] or plan.canUndo then
    add_heading(rows, 'What you can do')
  end
  for _, offer in ipairs(offers) do
    add_offer(rows, offer)
  end
  if plan.canUndo then
    add(rows, { { '• Undo the applied changes' }, { '  Enter: undo', 'PromptfreezeKey' } }, { undo = true })
  end
end

function M.of(page, plan)
  local rows = {}
  add(rows, { { page.title, 'PromptfreezeTitle' } })
  add(rows, { { page.headline } })
  add_plan(rows, plan or { actions = {} })
  for _, section in ipairs(page.sections) do
    add_heading(rows, section.title)
    if section.chart then
      add_chart(rows, section.chart)
    end
    for _, entry in ipairs(section.entries) do
      add_entry(rows, entry)
    end
    if section.table then
      add_table(rows, section.table)
    end
  end
  for _, note in ipairs(page.notes) do
    add(rows, {})
    add(rows, { { note, 'PromptfreezeMuted' } })
  end
  return rows
end

return M
