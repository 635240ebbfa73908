/** Titles and file names are untrusted, and each part of VS Code reads some markup of its own. */

const ZERO_WIDTH_SPACE = "\u200b";

/** One line, with control characters and direction overrides made visible. */
export function plain(text: string): string {
  return text.replace(/\s+/g, " ").replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, "\ufffd");
}

/** For the status bar, quick picks and notifications, which draw `$(icon)` and `[link](command:…)`. */
export function inert(text: string): string {
  return plain(text).replace(/([$\]])\(/g, `$1${ZERO_WIDTH_SPACE}(`);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
