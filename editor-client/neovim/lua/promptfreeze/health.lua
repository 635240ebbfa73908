-- :checkhealth promptfreeze
local config = require('promptfreeze.config')
local connection = require('promptfreeze.connection')
local text = require('promptfreeze.text')

local M = {}

local PROTOCOL_VERSION = 1
local TIMEOUT_MS = 20000

local function check_daemon()
  local response = connection.client:request_sync('promptfreeze/daemonStatus', vim.empty_dict(), TIMEOUT_MS)
  local daemon = response and response.result
  if not daemon then
    local cause = response and response.err and response.err.message or 'The daemon did not answer.'
    return vim.health.error(text.line(cause), 'Run :Promptfreeze restart.')
  end
  vim.health.ok(('Connected to daemon %s (process %d)'):format(daemon.version, daemon.pid))
  if daemon.protocolVersion ~= PROTOCOL_VERSION then
    local message = ('The daemon speaks protocol %d, and this plugin %d.'):format(daemon.protocolVersion, PROTOCOL_VERSION)
    vim.health.warn(message, 'Install both from the same commit.')
  end
  vim.health.info(text.line('Config: ' .. daemon.configPath))
  vim.health.info(text.line('Log: ' .. daemon.logPath))
  for _, uri in ipairs(connection.folders) do
    vim.health.info(text.line('Folder: ' .. vim.uri_to_fname(uri)))
  end
  for _, problem in ipairs(daemon.problems) do
    vim.health.warn(text.line(problem.message))
  end
end

function M.check()
  vim.health.start('promptfreeze')
  local executable = connection.executable()
  if not executable then
    return vim.health.error(connection.install_remedy())
  end
  vim.health.ok(text.line('Executable: ' .. executable))
  require('promptfreeze').start()
  vim.wait(TIMEOUT_MS, function()
    return connection.state == 'connected' or connection.state == 'failed'
  end)
  if connection.state == 'connected' then
    check_daemon()
  else
    vim.health.error(connection.problem or ('`%s` did not answer. See :Promptfreeze log.'):format(config.executable))
  end
end

return M
