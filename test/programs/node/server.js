// Serves a file from memory, and reloads it on any fs.watch event for the path given.
const fs = require("node:fs");
const http = require("node:http");

const [file, watched] = process.argv.slice(2);
let content = fs.readFileSync(file);
fs.watch(watched, () => {
  content = fs.readFileSync(file);
});
http.createServer((_, response) => response.end(content)).listen(8080, "127.0.0.1");
