node vendor/zero-fill/setup.js
