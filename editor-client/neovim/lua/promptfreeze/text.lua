-- Titles and file names are untrusted: whatever is shown goes through here.
local M = {}

local BARS = { '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█' }
local STYLES = {
  ok = { icon = '✓', highlight = 'PromptfreezeOk' },
  info = { icon = '•', highlight = 'PromptfreezeInfo' },
  warning = { icon = '⚠', highlight = 'PromptfreezeWarning' },
}

--- The text on one line, without control characters or marks that reorder it.
function M.line(text)
  return (
    text
      :gsub('[%z\1-\31\127]+', ' ')
      :gsub('\194[\128-\159]', ' ') -- C1 controls
      :gsub('\226\128[\168-\174]', ' ') -- U+2028 to U+202E
      :gsub('\226\129[\166-\169]', ' ') -- U+2066 to U+2069
  )
end

function M.short(text, characters)
  text = M.line(text)
  if vim.fn.strchars(text) <= characters then
    return text
  end
  return vim.fn.strcharpart(text, 0, characters - 1) .. '…'
end

function M.title(task)
  return M.short(task.view.title, 60)
end

function M.style(severity)
  return STYLES[severity] or STYLES.info
end

--- @param share number from 0 to 1
function M.bar(share)
  return BARS[1 + math.floor(share * (#BARS - 1) + 0.5)]
end

function M.notify(message, level)
  vim.notify('promptfreeze: ' .. M.line(message), level or vim.log.levels.INFO)
end

return M
