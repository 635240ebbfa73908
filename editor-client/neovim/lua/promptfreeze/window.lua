-- The floating status window.
local actions = require('promptfreeze.actions')
local buffers = require('promptfreeze.buffers')
local connection = require('promptfreeze.connection')
local render = require('promptfreeze.render')
local tasks = require('promptfreeze.tasks')

local M = {}

local MAX_WIDTH = 96
local NO_TASK = {
  'No open task in this workspace.',
  '',
  ":Promptfreeze import reads your agents' sessions, shows what they lost, and follows new ones.",
  'Or start an agent here with `promptfreeze run -- COMMAND`. Its tasks appear as they start.',
}

local window, buffer
local rows = {}
local order = {} -- by task id: tasks keep their places while the window is open
local expanded = {}

local function is_open()
  return window and vim.api.nvim_win_is_valid(window)
end

local function close()
  if is_open() then
    vim.api.nvim_win_close(window, true)
  end
end

local function current_rows()
  if connection.state ~= 'connected' then
    local waiting = connection.state == 'stopped' and 'Stopped. Run :Promptfreeze restart.' or 'Connecting…'
    return render.message({ connection.problem or waiting })
  elseif #tasks.list == 0 then
    return render.message(tasks.problem and { tasks.problem } or NO_TASK)
  end
  local count = vim.tbl_count(order)
  for _, task in ipairs(tasks.list) do
    if not order[task.taskId] then
      count = count + 1
      order[task.taskId], expanded[task.taskId] = count, count == 1
    end
  end
  local sorted = vim.list_slice(tasks.list)
  table.sort(sorted, function(a, b)
    return order[a.taskId] < order[b.taskId]
  end)
  return render.tasks(sorted, function(task)
    return expanded[task.taskId]
  end, os.time())
end

local function fit()
  local width = math.max(1, math.min(MAX_WIDTH, vim.o.columns - 4))
  vim.api.nvim_win_set_width(window, width)
  local height = math.max(1, math.min(vim.api.nvim_win_text_height(window, {}).all, vim.o.lines - 6))
  vim.api.nvim_win_set_config(window, {
    relative = 'editor',
    width = width,
    height = height,
    row = math.floor((vim.o.lines - height - 4) / 2),
    col = math.floor((vim.o.columns - width - 2) / 2),
  })
end

local function first_row_of(task)
  for index, row in ipairs(rows) do
    if task and row.task and row.task.taskId == task.taskId then
      return index
    end
  end
end

local function row_at_cursor()
  return rows[vim.api.nvim_win_get_cursor(window)[1]] or {}
end

local function draw()
  if not is_open() then
    return
  end
  local task = row_at_cursor().task
  rows = current_rows()
  buffers.write_rows(buffer, rows)
  fit()
  -- Rows come and go above the cursor, and a key must not land on another task.
  local now_under = row_at_cursor().task
  if first_row_of(task) and first_row_of(task) ~= first_row_of(now_under) then
    vim.api.nvim_win_set_cursor(window, { first_row_of(task), 0 })
  end
end

--- Scroll as little as shows all of the task's rows, and put the cursor on the first.
local function reveal(task)
  local first = first_row_of(task)
  if first then
    local last = first
    while rows[last + 1] and rows[last + 1].task.taskId == task.taskId do
      last = last + 1
    end
    vim.api.nvim_win_set_cursor(window, { last, 0 })
    vim.api.nvim_win_set_cursor(window, { first, 0 })
  end
end

local function open_or_toggle()
  local row = row_at_cursor()
  if row.uri and vim.startswith(row.uri, 'file:') then
    buffers.edit(row.uri, close)
  elseif row.task then
    expanded[row.task.taskId] = not expanded[row.task.taskId]
    draw()
    reveal(row.task)
  end
end

local function map_keys()
  local function map(key, description, callback)
    vim.keymap.set('n', key, callback, { buffer = buffer, nowait = true, desc = description })
  end
  map('q', 'Close the window', close)
  map('<Esc>', 'Close the window', close)
  map('<CR>', 'Open the file, or fold the task', open_or_toggle)
  for _, action in ipairs(actions.all) do
    map(action.key, 'Task: ' .. action.name, function()
      local task = row_at_cursor().task
      if task then
        if action.leaves and actions.offered(task, action) then
          close()
        end
        actions.run(task, action)
      end
    end)
  end
end

local function redraw_until_closed()
  local group = vim.api.nvim_create_augroup('promptfreeze.window', {})
  vim.api.nvim_create_autocmd('User', { group = group, pattern = 'PromptfreezeChanged', callback = draw })
  vim.api.nvim_create_autocmd('VimResized', { group = group, callback = draw })
  local countdown = assert(vim.uv.new_timer())
  countdown:start(1000, 1000, vim.schedule_wrap(draw))
  vim.api.nvim_create_autocmd('BufWipeout', {
    group = group,
    buffer = buffer,
    callback = function()
      window = nil
      countdown:close()
      vim.api.nvim_del_augroup_by_id(group)
    end,
  })
end

function M.open()
  close()
  rows, order, expanded = {}, {}, {}
  buffer = buffers.create()
  window = vim.api.nvim_open_win(buffer, true, {
    relative = 'editor',
    row = 0,
    col = 0,
    width = 1,
    height = 1,
    style = 'minimal',
    border = vim.o.winborder == '' and 'rounded' or nil,
    title = ' promptfreeze ',
    footer = ' Enter: fold or open   q: quit ',
    footer_pos = 'right',
  })
  local options = vim.wo[window][0]
  options.wrap, options.linebreak, options.cursorline = true, true, true
  -- Wrapped text lines up behind the label column.
  options.breakindent, options.breakindentopt = true, 'column:13'
  map_keys()
  redraw_until_closed()
  draw()
  vim.bo[buffer].filetype = 'promptfreeze'
end

return M
