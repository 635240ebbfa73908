-- What the status window and the pages share: read-only buffers, and rows of highlighted text in them.
local connection = require('promptfreeze.connection')
local tasks = require('promptfreeze.tasks')
local text = require('promptfreeze.text')

local M = {}

local HIGHLIGHTS = {
  PromptfreezeOk = 'DiagnosticOk',
  PromptfreezeInfo = 'DiagnosticInfo',
  PromptfreezeWarning = 'DiagnosticWarn',
  PromptfreezeTitle = 'Title',
  PromptfreezeMuted = 'Comment',
  PromptfreezeFile = 'Directory',
  PromptfreezeKey = 'Special',
}

local namespace = vim.api.nvim_create_namespace('promptfreeze')

--- It takes the place of any other with that name.
function M.create(name)
  for _, old in ipairs(vim.api.nvim_list_bufs()) do
    if vim.api.nvim_buf_get_name(old) == name then
      vim.api.nvim_buf_delete(old, { force = true })
    end
  end
  local buffer = vim.api.nvim_create_buf(false, true)
  vim.bo[buffer].modeline = false -- it quotes files that anyone may have written
  vim.bo[buffer].bufhidden = 'wipe'
  if name then
    vim.api.nvim_buf_set_name(buffer, name)
  end
  return buffer
end

function M.open(split, buffer)
  vim.cmd(('%s sbuffer %d'):format(split, buffer))
  vim.keymap.set('n', 'q', function()
    vim.cmd(vim.fn.tabpagenr('$') > 1 and 'tabclose' or 'enew')
  end, { buffer = buffer, nowait = true, desc = 'Close the tab' })
end

function M.write_lines(buffer, lines)
  vim.bo[buffer].modifiable = true
  vim.api.nvim_buf_set_lines(buffer, 0, -1, false, lines)
  vim.bo[buffer].modifiable = false
end

--- Each row has `chunks`: { { text, highlight? }, … }.
function M.write_rows(buffer, rows)
  for name, link in pairs(HIGHLIGHTS) do
    vim.api.nvim_set_hl(0, name, { link = link, default = true })
  end
  local lines, marks = {}, {}
  for index, row in ipairs(rows) do
    local line = ''
    for _, chunk in ipairs(row.chunks) do
      local from = #line
      line = line .. text.line(chunk[1])
      table.insert(marks, { index - 1, from, { end_col = #line, hl_group = chunk[2] } })
    end
    lines[index] = line
  end
  vim.api.nvim_buf_clear_namespace(buffer, namespace, 0, -1)
  M.write_lines(buffer, lines)
  for _, mark in ipairs(marks) do
    vim.api.nvim_buf_set_extmark(buffer, namespace, unpack(mark))
  end
end

--- Call `update` whenever the daemon tells of the task, for as long as the buffer lives.
function M.follow(buffer, task_id, update)
  local known = tasks.find(task_id)
  vim.api.nvim_create_autocmd('User', {
    pattern = 'PromptfreezeChanged',
    callback = function()
      if not vim.api.nvim_buf_is_valid(buffer) then
        return true
      end
      local task = tasks.find(task_id)
      if task and task ~= known then
        known = task
        update()
      end
    end,
  })
end

--- No news comes of a task that was closed or deleted, so the buffer would silently go out of date.
function M.end_with(buffer, task_id)
  local was_listed = tasks.find(task_id)
  vim.api.nvim_create_autocmd('User', {
    pattern = 'PromptfreezeChanged',
    callback = function()
      if was_listed and connection.state == 'connected' and not tasks.problem and not tasks.find(task_id) then
        pcall(vim.api.nvim_buf_delete, buffer, { force = true }) -- it may be gone, or the window locked
      end
      return not vim.api.nvim_buf_is_valid(buffer)
    end,
  })
end

--- Edit a linked file in the window that is current after `make_room`.
function M.edit(uri, make_room)
  local file = vim.uri_to_fname(uri)
  if (vim.uv.fs_stat(file) or {}).type ~= 'file' then
    return text.notify(file .. ' is gone, or is not a regular file.', vim.log.levels.WARN)
  end
  make_room()
  local target = vim.fn.bufadd(file)
  vim.bo[target].buflisted = true
  vim.api.nvim_set_current_buf(target)
end

return M
