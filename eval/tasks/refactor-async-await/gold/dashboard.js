export async function loadAvatar(api, user) {
  try {
    return (await api.avatar(user.id)).url;
  } catch {
    return "default.png";
  }
}

export async function loadDashboard(api, spinner, login) {
  spinner.show();
  try {
    const user = await api.user(login);
    const [orders, avatar] = await Promise.all([api.orders(user.id), loadAvatar(api, user)]);
    return { name: user.name, avatar, open: orders.filter((order) => !order.shipped).length };
  } finally {
    spinner.hide();
  }
}
