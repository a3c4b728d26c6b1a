const ENTITIES = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;" };

export function escapeHtml(text) {
  return text.replace(/[&<>"]/, (character) => ENTITIES[character]);
}

export function body(member, news) {
  return `<p>Hello ${escapeHtml(member.name)},</p><p>${escapeHtml(news)}</p>`;
}
