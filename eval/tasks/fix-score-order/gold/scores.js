/** Returns the `count` highest scores, best first, without changing `scores`. */
export function topScores(scores, count) {
  const sorted = [...scores].sort((a, b) => a - b);
  sorted.reverse();
  return sorted.slice(0, count);
}
