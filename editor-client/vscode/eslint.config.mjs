import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import ts from "typescript-eslint";

export default defineConfig({ ignores: ["dist"] }, js.configs.recommended, {
  files: ["**/*.{ts,tsx}"],
  extends: [ts.configs.recommendedTypeChecked],
  languageOptions: { parserOptions: { projectService: true } },
  rules: {
    "@typescript-eslint/no-floating-promises": [
      "error",
      { allowForKnownSafeCalls: [{ from: "package", package: "node:test", name: "test" }] },
    ],
    "no-restricted-syntax": [
      "error",
      {
        selector:
          "Identifier[name=/^(innerHTML|MarkdownString)$/], JSXIdentifier[name=dangerouslySetInnerHTML]",
        message: "Titles and file names are untrusted: show them as plain text.",
      },
    ],
  },
});
