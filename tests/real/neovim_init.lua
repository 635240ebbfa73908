-- A user's config for the tests. It records what the plugin says and asks, for the test to read and answer.
vim.o.columns, vim.o.lines = 120, 40
vim.o.swapfile = false
vim.o.statusline = "%{%v:lua.require'promptfreeze'.statusline()%}"

Seen = { messages = {} }

vim.notify = function(message)
  table.insert(Seen.messages, message)
end

vim.ui.select = function(items, options, on_choice)
  Seen.question = { prompt = options.prompt, choices = vim.tbl_map(options.format_item or tostring, items) }
  function Answer(index)
    Seen.question = nil
    on_choice(items[index], index)
  end
end
