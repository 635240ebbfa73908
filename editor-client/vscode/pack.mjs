// Packs the extension with the self-contained program that `make standalone` built for this platform.
import { cpSync, rmSync } from "node:fs";
import process from "node:process";
import { createVSIX } from "@vscode/vsce";

const target = `${process.platform}-${process.arch}`;
try {
  cpSync("../../dist/promptfreeze", "bin", { recursive: true, dereference: true });
  await createVSIX({
    target,
    packagePath: `../../dist/promptfreeze-${target}.vsix`,
    dependencies: false,
    allowMissingRepository: true,
    skipLicense: true,
  });
} finally {
  rmSync("bin", { recursive: true, force: true });
}
