import assert from "node:assert/strict";
import { test } from "node:test";
import { loadAvatar, loadDashboard } from "./dashboard.js";

test("the dashboard counts open orders", async () => {
  const api = {
    user: async () => ({ id: 1, name: "Workshop" }),
    orders: async () => [{ shipped: true }, { shipped: false }],
    avatar: async () => ({ url: "1.png" }),
  };
  const dashboard = await loadDashboard(api, { show() {}, hide() {} }, "workshop");
  assert.deepEqual(dashboard, { name: "Workshop", avatar: "1.png", open: 1 });
});

test("an avatar is given by its address", async () => {
  assert.equal(await loadAvatar({ avatar: async (id) => ({ url: `${id}.png` }) }, { id: 7 }), "7.png");
});
