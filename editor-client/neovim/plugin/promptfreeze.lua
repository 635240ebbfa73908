if vim.g.loaded_promptfreeze then
  return
end
vim.g.loaded_promptfreeze = true

if vim.fn.has('nvim-0.11') == 0 then
  vim.notify('promptfreeze needs Neovim 0.11 or later.', vim.log.levels.ERROR)
  return
end

vim.api.nvim_create_user_command('Promptfreeze', function(call)
  require('promptfreeze.command').run(unpack(call.fargs))
end, {
  nargs = '*',
  desc = "Show or refresh the prompts of this workspace's AI tasks",
  complete = function(lead, line, cursor)
    return require('promptfreeze.command').complete(lead, line:sub(1, cursor))
  end,
})

-- Scheduled, so that a call of setup() from the user's config comes first.
vim.schedule(function()
  if require('promptfreeze.config').autostart then
    require('promptfreeze').start()
  end
end)
