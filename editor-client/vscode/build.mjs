import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const shared = { bundle: true, minify: true, metafile: true, outdir: "dist", logLevel: "warning" };
const results = await Promise.all([
  build({
    ...shared,
    entryPoints: ["src/extension.ts"],
    platform: "node",
    target: "node20",
    external: ["vscode"],
  }),
  build({
    ...shared,
    entryPoints: { webview: "src/webview/main.tsx" },
    target: "es2022",
    loader: { ".ttf": "file" },
    assetNames: "[name]",
  }),
]);

// The bundles hold other projects' code, so their licences travel with them.
const inputs = results.flatMap((result) => Object.keys(result.metafile.inputs));
const packages = new Set(
  inputs.flatMap((path) => path.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? []),
);
const licences = ["../..", ...packages].flatMap((folder) =>
  readdirSync(folder)
    .filter((name) => /^licen[cs]e/i.test(name))
    .map((name) => {
      const owner = packages.has(folder) ? folder.split("node_modules/").at(-1) : "promptfreeze";
      return `# ${owner}\n\n${readFileSync(`${folder}/${name}`, "utf8")}`;
    }),
);
writeFileSync("dist/licences.txt", licences.join("\n\n"));
