const DEFAULT_VOLUME = 50;
const DEFAULT_THEME = "light";

/** Fills in the defaults for whatever the user has not set. */
export function playerSettings(saved) {
  return {
    volume: saved.volume ?? DEFAULT_VOLUME,
    theme: saved.theme || DEFAULT_THEME,
  };
}
