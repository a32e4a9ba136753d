/** A preload: this process may connect to the test daemon's ports and to nothing else. */
import { Socket } from "node:net";

const allowed = new Set(process.env.TEST_ALLOWED_ADDRESSES?.split(" "));
const connect = Reflect.get(Socket.prototype, "connect");

Socket.prototype.connect = function (this: Socket, ...args: unknown[]) {
  const { host, port } = args.flat()[0] as { host?: string; port?: number };
  // The preload under test takes the names of exposed ports to loopback.
  if (!allowed.has(`${host?.replace(/.+\.localhost$/, "127.0.0.1")}:${port}`)) {
    // Not an exception: the SDK would swallow some, and the test must fail.
    console.error(`only-daemon: refused a connection to ${host}:${port}`);
    process.exit(99);
  }
  return Reflect.apply(connect, this, args) as Socket;
};
