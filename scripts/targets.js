// How each platform is built from this machine.

import { existsSync, mkdirSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

import { hasProgram, output } from "./checkout.js";

export const OLDEST_GLIBC = 17;

/** @type {Record<string, string>} */
export const TRIPLES = {
  "linux-x64-gnu": "x86_64-unknown-linux-gnu",
  "linux-arm64-gnu": "aarch64-unknown-linux-gnu",
  "linux-x64-musl": "x86_64-unknown-linux-musl",
  "linux-arm64-musl": "aarch64-unknown-linux-musl",
  "darwin-x64": "x86_64-apple-darwin",
  "darwin-arm64": "aarch64-apple-darwin",
  "win32-x64": process.platform === "win32" ? "x86_64-pc-windows-msvc" : "x86_64-pc-windows-gnu",
};

/** Each framework that a macOS build links, and the crate that declares its symbols. */
const FRAMEWORKS = { Security: "security-framework-sys", CoreFoundation: "core-foundation-sys" };

/**
 * @typedef {object} Toolchain
 * @property {string} program cargo, or what stands in for it
 * @property {string} triple empty for a build for this machine
 * @property {string[]} flags cargo's
 * @property {string[]} rustflags
 * @property {Record<string, string>} env
 * @property {string} folder cargo's target folder
 */

/**
 * @param {string | undefined} target a platform
 * @param {string} folder cargo's usual target folder
 * @returns {Toolchain}
 */
export function toolchainFor(target, folder) {
  /** @type {Toolchain} */
  const tools = { program: "cargo", triple: "", flags: [], rustflags: [], env: {}, folder };
  if (!target) return tools;
  const [os, , libc] = target.split("-");
  tools.triple = TRIPLES[target];
  tools.flags.push("--target", libc === "gnu" ? `${tools.triple}.2.${OLDEST_GLIBC}` : tools.triple);
  if (os === "darwin") tools.env.MACOSX_DEPLOYMENT_TARGET = "11.0";
  // Users need not have Visual C++'s runtime.
  if (tools.triple.endsWith("-msvc")) tools.rustflags.push("-Ctarget-feature=+crt-static");

  if (!existsSync(output("rustc", ["--print", "target-libdir", "--target", tools.triple]).trim())) {
    if (!existsSync(join(output("rustc", ["--print", "sysroot"]).trim(), "lib/rustlib/src"))) {
      throw new Error(`Rust lacks the standard library for ${target}. Run: rustup target add ${tools.triple}`);
    }
    tools.flags.push("-Zbuild-std=std,panic_unwind");
    tools.env.RUSTC_BOOTSTRAP = "1";
    // That variable would have every procedural macro of ordinary builds compiled again.
    tools.folder = join(folder, "cross");
    if (libc === "musl") tools.rustflags.push("-Clink-self-contained=no");
  }
  if (os === process.platform && os !== "linux") return tools;

  // Zig links for any platform, and for an old glibc on a new one.
  tools.program = "cargo-zigbuild";
  if (!hasProgram(tools.program)) throw new Error(`Building for ${target} needs Zig. Run: pip install ziglang cargo-zigbuild`);
  const stubs = join(tools.folder, "stubs");
  if (os === "win32") tools.env.LIBNODE_PATH = emptyLibnode(stubs);
  if (os === "darwin" && !process.env.SDKROOT) tools.rustflags.push(`-Lframework=${frameworkStubs(stubs, tools.triple)}`);
  return tools;
}

/**
 * napi's build script wants this library, although the addon finds Node's symbols when it is loaded.
 * @param {string} folder
 */
function emptyLibnode(folder) {
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "libnode.dll"), "");
  writeFileSync(join(folder, "libnode.a"), "!<arch>\n");
  return folder;
}

/**
 * Stands in for Apple's SDK. The linker needs only to be told which framework has which symbol.
 * @param {string} folder
 * @param {string} triple
 */
function frameworkStubs(folder, triple) {
  /** @type {{ name: string, manifest_path: string }[]} */
  const crates = JSON.parse(output("cargo", ["metadata", "--locked", "--format-version", "1", "--filter-platform", triple])).packages;
  for (const [framework, name] of Object.entries(FRAMEWORKS)) {
    const sources = crates.filter((crate) => crate.name === name).map((crate) => join(dirname(crate.manifest_path), "src"));
    const files = sources.flatMap((source) => readdirSync(source).map((file) => join(source, file)));
    const code = files.filter((file) => file.endsWith(".rs")).map((file) => readFileSync(file, "utf8"));
    const symbols = new Set(Array.from(code.join("\n").matchAll(/\bpub (?:fn|static(?: mut)?) (\w+)/g), ([, symbol]) => `_${symbol}`));
    const targets = "targets: [ arm64-macos, x86_64-macos ]";
    const stub = [
      "--- !tapi-tbd",
      "tbd-version: 4",
      targets,
      `install-name: '/System/Library/Frameworks/${framework}.framework/Versions/A/${framework}'`,
      "exports:",
      `  - ${targets}`,
      `    symbols: [ ${[...symbols].join(", ")} ]`,
      "...\n",
    ];
    mkdirSync(join(folder, `${framework}.framework`), { recursive: true });
    writeFileSync(join(folder, `${framework}.framework`, `${framework}.tbd`), stub.join("\n"));
  }
  return folder;
}
