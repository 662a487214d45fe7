// node build.mjs FOLDER: writes page.html and policy.txt there, with the packages that are installed there.
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

const folder = resolve(process.argv[2]);
const sources = fileURLToPath(new URL("src", import.meta.url));
const { buildSync } = createRequire(join(folder, "package.json"))("esbuild");

const { outputFiles } = buildSync({
  absWorkingDir: folder,
  entryPoints: [join(sources, "main.tsx")],
  // An alias is looked up from the working folder, whatever is installed beside the sources.
  alias: { preact: "preact", uplot: "uplot" },
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  outdir: folder,
  write: false,
});
const output = (ending) => outputFiles.find((file) => file.path.endsWith(ending)).text;
const hash = (text) => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;
const licence = (name) => `${name}:\n${readFileSync(join(folder, "node_modules", name, "LICENSE"), "utf8")}`;

const [script, style] = [output(".js"), output(".css")];
const policy =
  `default-src 'none'; script-src ${hash(script)}; style-src ${hash(style)}; ` +
  "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'";
const licences = ["preact", "uplot"].map(licence).join("\n");
const page = readFileSync(join(sources, "page.html"), "utf8").replace(/<!--(\w+)-->|@policy@/g, (_, name) => {
  if (name === "script") return `<script type="module">${script}</script>`;
  if (name === "style") return `<style>${style}</style>`;
  return name ? `<!--\n${licences}-->` : policy;
});
writeFileSync(join(folder, "page.html"), page);
writeFileSync(join(folder, "policy.txt"), policy);
