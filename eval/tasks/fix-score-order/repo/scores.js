/** Returns the `count` highest scores, best first, without changing `scores`. */
export function topScores(scores, count) {
  const sorted = [...scores].sort();
  sorted.reverse();
  return sorted.slice(0, count);
}
