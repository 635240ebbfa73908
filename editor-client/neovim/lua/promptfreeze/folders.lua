-- The folders whose tasks are shown: the current directory, its project, and the projects of open files.
local config = require('promptfreeze.config')

local M = {}

--- @return string[] uris
function M.find()
  local found = {}
  local function add(path)
    local real = path and vim.uv.fs_realpath(path)
    if real then
      found[vim.uri_from_fname(real)] = true
    end
  end
  local cwd = vim.fn.getcwd()
  if cwd ~= '' then
    add(cwd)
    add(vim.fs.root(cwd, config.root_markers))
  end
  for _, buffer in ipairs(vim.fn.getbufinfo({ buflisted = 1, bufloaded = 1 })) do
    if vim.bo[buffer.bufnr].buftype == '' and buffer.name ~= '' then
      add(vim.fs.root(buffer.name, config.root_markers))
    end
  end
  return vim.tbl_keys(found)
end

--- The LSP workspace folders for those of `uris` that are not in `except`.
function M.as_lsp(uris, except)
  local folders = {}
  for _, uri in ipairs(uris) do
    if not vim.list_contains(except or {}, uri) then
      table.insert(folders, { uri = uri, name = vim.uri_to_fname(uri) })
    end
  end
  return folders
end

return M
