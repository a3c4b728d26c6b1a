// What the Node tests share: a throwaway home and project, and a scripted model on loopback.

export * from "./model.js";
export * from "./world.js";
