-- A task's timeline and the report, each in a tab.
local buffers = require('promptfreeze.buffers')
local connection = require('promptfreeze.connection')
local page_rows = require('promptfreeze.page_rows')
local program = require('promptfreeze.program')
local text = require('promptfreeze.text')

local M = {}

--- Returns the buffer, and the function that draws rows in it. `on_enter` gets a row that links to nothing else.
local function open(name, on_enter)
  local buffer, rows = buffers.create('promptfreeze://' .. text.line(name)), {}
  buffers.open('tab', buffer)
  local options = vim.wo[0][0]
  options.wrap, options.linebreak, options.breakindent = true, true, true
  vim.bo[buffer].filetype = 'promptfreeze'
  vim.keymap.set('n', '<CR>', function()
    local row = rows[vim.fn.line('.')] or {}
    if row.uri and vim.startswith(row.uri, 'file:') then
      buffers.edit(row.uri, vim.cmd.split)
    elseif row.task_id then
      M.timeline(row.task_id)
    elseif on_enter then
      on_enter(row)
    end
  end, { buffer = buffer, desc = 'Follow the line' })
  return buffer, function(new_rows)
    if vim.api.nvim_buf_is_valid(buffer) then
      rows = new_rows
      buffers.write_rows(buffer, rows)
    end
  end
end

function M.timeline(task_id)
  local buffer, draw = open(task_id .. '/requests')
  local function update()
    connection.request('getTimeline', { taskId = task_id }, function(page)
      draw(page_rows.of(page))
    end)
  end
  update()
  buffers.follow(buffer, task_id, update)
end

function M.report()
  local plan, draw, _
  local function update()
    connection.request('getReportPage', vim.empty_dict(), function(page)
      draw(page_rows.of(page, plan))
      program.run({ 'tune' }, function(latest)
        plan = latest
        draw(page_rows.of(page, plan))
      end)
    end)
  end
  _, draw = open('report', function(row)
    if row.tune then
      program.apply(plan, row.tune, update)
    elseif row.undo then
      program.undo(update)
    end
  end)
  update()
end

return M
