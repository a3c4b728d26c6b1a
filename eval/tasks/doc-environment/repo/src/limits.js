export const KIB = 1024;
export const MAX_ATTEMPTS = 5;
