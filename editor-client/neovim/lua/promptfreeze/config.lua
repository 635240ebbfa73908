-- The options in force. setup() writes over these defaults.
return {
  executable = 'promptfreeze',
  autostart = true,
  notify = true,
  root_markers = { '.git' },
}
