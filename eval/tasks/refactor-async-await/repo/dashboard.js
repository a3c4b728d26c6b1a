export function loadAvatar(api, user) {
  return api
    .avatar(user.id)
    .then((image) => image.url)
    .catch(() => "default.png");
}

export function loadDashboard(api, spinner, login) {
  spinner.show();
  return api
    .user(login)
    .then((user) =>
      Promise.all([api.orders(user.id), loadAvatar(api, user)]).then(([orders, avatar]) => ({
        name: user.name,
        avatar,
        open: orders.filter((order) => !order.shipped).length,
      })),
    )
    .finally(() => spinner.hide());
}
