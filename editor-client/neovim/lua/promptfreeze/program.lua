-- The commands that need the user's own environment: `import` and `tune`.
local connection = require('promptfreeze.connection')
local text = require('promptfreeze.text')

local M = {}

--- Run `promptfreeze ARGUMENTS --json`. A failure is shown to the user.
function M.run(arguments, on_result)
  local executable = connection.executable()
  if not executable then
    return text.notify(connection.install_remedy(), vim.log.levels.WARN)
  end
  local function finish(done)
    local is_json, result = pcall(vim.json.decode, done.stdout, { luanil = { object = true } })
    if is_json and done.code == 0 then
      return on_result(result)
    end
    text.notify(is_json and result.error and result.error.message or done.stderr, vim.log.levels.ERROR)
  end
  vim.system(vim.iter({ executable, arguments, '--json' }):flatten():totable(), {}, vim.schedule_wrap(finish))
end

local function confirm(prompt, verb, go_on)
  vim.ui.select({ 'Cancel', verb }, { kind = 'promptfreeze.confirm', prompt = text.line(prompt) }, function(choice)
    if choice == verb then
      go_on()
    end
  end)
end

--- The action's changes and terms, with those of the actions that are applied before it.
local function effects(plan, id)
  local by_id, found = {}, { changes = {}, terms = {} }
  for _, offer in ipairs(plan.actions) do
    by_id[offer.id] = offer
  end
  for _, each in ipairs(by_id[id] and vim.list_extend(vim.list_slice(by_id[id].after), { id }) or {}) do
    if by_id[each] then
      table.insert(found, by_id[each].title)
      vim.list_extend(found.changes, by_id[each].changes)
      vim.list_extend(found.terms, by_id[each].terms)
    end
  end
  return found
end

--- Applies only the changes that the report showed.
function M.apply(plan, id, done)
  local shown = effects(plan, id)
  confirm(vim.trim(('%s? %s'):format(table.concat(shown, ', and '), table.concat(shown.terms, ' '))), 'Apply', function()
    M.run({ 'tune' }, function(latest)
      if vim.deep_equal(effects(latest, id), shown) then
        return M.run({ 'tune', '--apply', id, '--yes' }, done)
      end
      text.notify('The change is no longer the one that was shown, so nothing was applied.', vim.log.levels.WARN)
      done()
    end)
  end)
end

function M.undo(done)
  confirm('Undo all that was applied here or by `promptfreeze tune`?', 'Undo', function()
    M.run({ 'tune', '--undo', '--yes' }, function(undone)
      for _, note in ipairs(undone.kept) do
        text.notify(note, vim.log.levels.WARN)
      end
      done()
    end)
  end)
end

function M.import(done)
  text.notify("Reading your agents' sessions. New ones are followed, until `promptfreeze import --stop`.")
  M.run({ 'import' }, function(history)
    for _, problem in ipairs(vim.list_slice(history.problems, 1, 3)) do
      text.notify(problem, vim.log.levels.WARN)
    end
    done()
  end)
end

return M
