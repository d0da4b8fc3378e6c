// Runs a server that would listen on every interface on a free port of loopback instead, and prints the port.
import { Server } from "node:net";
import { pathToFileURL } from "node:url";

const listen = Server.prototype.listen;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => console.log(`port ${this.address().port}`));
};
await import(pathToFileURL(process.argv[2]));
