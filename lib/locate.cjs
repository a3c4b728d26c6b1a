// Finds the executable and the addon. Every command pays for this file, so it loads next to nothing,
// and is CommonJS, which Node starts sooner than an ES module.
"use strict";

const fs = require("node:fs");
const path = require("node:path");

const PLATFORMS = [
  "linux-x64-gnu",
  "linux-arm64-gnu",
  "linux-x64-musl",
  "linux-arm64-musl",
  "darwin-x64",
  "darwin-arm64",
  "win32-x64",
];
const ROOT = path.dirname(__dirname);
const EXECUTABLE = process.platform === "win32" ? "tera-pilot.exe" : "tera-pilot";
/** Its name in a package, then those that cargo gives it. */
const ADDON_NAMES = ["tera-pilot.node", "libtera_pilot_addon.so", "libtera_pilot_addon.dylib", "tera_pilot_addon.dll"];

/** @param {string} message */
function problem(message) {
  return Object.assign(new Error(message), { code: "ERR_NOT_INSTALLED" });
}

/** @returns {boolean} whether this Node runs on glibc, which `ldd` would tell far more slowly */
function onGlibc() {
  try {
    return /\/libc(\.so\.6|-2\.\d+\.so)/.test(fs.readFileSync("/proc/self/maps", "utf8"));
  } catch {
    return JSON.stringify(process.report.getReport()).includes('"glibcVersionRuntime"');
  }
}

/** @returns {string} this machine's name in the form of `PLATFORMS`, which it need not be in */
function platform() {
  const name = `${process.platform}-${process.arch}`;
  return process.platform === "linux" ? `${name}-${onGlibc() ? "gnu" : "musl"}` : name;
}

/**
 * Not `require.resolve`, which also searches NODE_PATH and the home folder.
 * @param {string} name
 * @returns {string | undefined} the folder of that platform's package
 */
function platformPackage(name) {
  const { paths } = /** @type {NodeJS.Module} */ (module);
  const folders = paths.map((modules) => path.join(modules, "@tera-pilot", name));
  return folders.find((folder) => fs.existsSync(path.join(folder, "package.json")));
}

/** @param {string} folder */
function versionIn(folder) {
  return String(JSON.parse(fs.readFileSync(path.join(folder, "package.json"), "utf8")).version);
}

/** @returns {string | undefined} what an install from git built, or else a checkout's newest build */
function localBuild() {
  const folders = ["dist/local", "target/dist", "target/release", "target/debug"];
  const built = folders.map((folder) => path.join(ROOT, folder, EXECUTABLE)).filter((file) => fs.existsSync(file));
  return built.sort((a, b) => fs.statSync(b).mtimeMs - fs.statSync(a).mtimeMs)[0];
}

/** @returns {string} the advice that ends a message about a broken install */
function remedy() {
  if (fs.existsSync(path.join(ROOT, "Cargo.toml"))) return `In ${ROOT}, run:\n  npm run build`;
  const [project] = ROOT.split(/[\\/](?:node_modules|\.pnpm)[\\/]/);
  const has = (/** @type {string} */ file) => fs.existsSync(path.join(project, file));
  const wanted = `tera-pilot@${versionIn(ROOT)}`;
  if (has("pnpm-lock.yaml")) {
    // pnpm keeps a global package's folder beside node_modules, and a project's inside it.
    return has(".pnpm") ? `Run:\n  pnpm add -g --force ${wanted}` : `In ${project}, run:\n  pnpm install --force`;
  }
  // Yarn's global folder is a project like any other.
  if (has("yarn.lock")) return `In ${project}, run:\n  yarn install --force`;
  const install = `--include=optional ${wanted}`;
  return has("package.json") ? `In ${project}, run:\n  npm install ${install}` : `Run:\n  npm install -g ${install}`;
}

/** @param {string} name this machine's platform */
function absence(name) {
  if (!PLATFORMS.includes(name)) {
    return (
      `there is no build for ${name}, only for ${PLATFORMS.join(", ")}.\n` +
      "Build it in a copy of the source, then name the result in TERA_PILOT_BINARY:\n  cargo build --release --workspace"
    );
  }
  const other = PLATFORMS.find(platformPackage);
  const why = other
    ? `@tera-pilot/${other} is there instead, so this install was made for another machine`
    : "Optional dependencies were left out, or their download failed";
  return `the package @tera-pilot/${name}, which holds the program, is missing.\n${why}. ${remedy()}`;
}

/** @returns {string} the executable of the platform package, or else of a local build */
function installed() {
  const name = platform();
  const folder = platformPackage(name);
  if (folder && versionIn(folder) === versionIn(ROOT)) return path.join(folder, EXECUTABLE);
  const local = localBuild();
  if (local) return local;
  if (!folder) throw problem(absence(name));
  throw problem(`@tera-pilot/${name} is version ${versionIn(folder)}, but tera-pilot is ${versionIn(ROOT)}. ${remedy()}`);
}

/** @returns {string} the path of a file that may be executed */
function executable() {
  const named = process.env.TERA_PILOT_BINARY;
  const file = named ? path.resolve(named) : installed();
  try {
    fs.accessSync(file, fs.constants.X_OK);
    if (!fs.statSync(file).isFile()) throw new Error("it is not a file");
    // A launcher that started a launcher would never stop.
    if (named && /tera-pilot(-\w+)?\.js$/.test(fs.realpathSync(file))) throw new Error("it is a launcher");
  } catch (error) {
    throw unusable(file, error);
  }
  return file;
}

/**
 * @param {string} file
 * @param {unknown} error why it cannot be run or loaded
 */
function unusable(file, error) {
  const { code, message } = /** @type {NodeJS.ErrnoException} */ (error);
  const cause = code && !code.startsWith("ERR_") ? code : message;
  const advice = process.env.TERA_PILOT_BINARY ? "Correct or unset TERA_PILOT_BINARY." : remedy();
  return problem(`cannot use ${file} (${cause}). ${advice}`);
}

/**
 * The addon starts the executable as its sandbox's helper, so the two come from one folder.
 * @param {string} program
 * @returns {string}
 */
function addonBeside(program) {
  const folder = path.dirname(fs.realpathSync(program));
  const found = ADDON_NAMES.map((name) => path.join(folder, name)).find((file) => fs.existsSync(file));
  if (!found) throw unusable(path.join(folder, ADDON_NAMES[0]), new Error("the addon is missing"));
  return found;
}

module.exports = { ADDON_NAMES, EXECUTABLE, PLATFORMS, addonBeside, executable, platform, unusable };
