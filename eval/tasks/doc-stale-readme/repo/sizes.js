const UNITS = {
  decimal: { step: 1000, names: ["B", "kB", "MB", "GB"] },
  binary: { step: 1024, names: ["B", "KiB", "MiB", "GiB"] },
};

export function formatSize(bytes, { units = "decimal", digits = 1 } = {}) {
  const { step, names } = UNITS[units];
  const power = Math.max(names.findLastIndex((_, index) => bytes >= step ** index), 0);
  return `${(bytes / step ** power).toFixed(power === 0 ? 0 : digits)} ${names[power]}`;
}

export function parseSize(text) {
  const [, number, name] = /^(\d+(?:\.\d+)?) ?(\w+)$/.exec(text) ?? [];
  const found = Object.values(UNITS).find(({ names }) => names.includes(name));
  return found ? Math.round(number * found.step ** found.names.indexOf(name)) : null;
}
