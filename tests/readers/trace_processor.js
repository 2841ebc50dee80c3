// trace_processor.js DIRECTORY: runs the WebAssembly build of Perfetto's trace processor that is in
// a directory of its UI. The requests of its RPC are on stdin, and the replies go to stdout.
const fs = require("fs"), path = require("path"), vm = require("vm");

const read = (name) => fs.readFileSync(path.join(process.argv[2], name));

// What the engine uses of a browser's worker.
class XMLHttpRequest {
  open(method, url) { this.url = url; }
  send() { this.response = read(this.url); }
}
const worker = vm.createContext({
  XMLHttpRequest, WorkerGlobalScope: class {}, location: { href: "file:///" },
  console: new console.Console(process.stderr), Uint8Array, TextDecoder, URL, crypto, performance,
});
vm.runInContext("self = globalThis", worker);
vm.runInContext(read("engine_bundle.js").toString(), worker);

const port = { postMessage: (reply) => process.stdout.write(reply) };
worker.onmessage({ data: port });
// The engine is ready once its promises have run.
setImmediate(() => port.onmessage({ data: new Uint8Array(fs.readFileSync(0)) }));
