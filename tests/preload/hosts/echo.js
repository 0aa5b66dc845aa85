// node echo.js serve PORT: a cluster, whose primary passes each socket to a worker.
// node echo.js call HOST PORT: copies standard input through the server to standard output.
const cluster = require('cluster');
const net = require('net');

const [mode, ...words] = process.argv.slice(2);
if (mode === 'call') {
  process.stdin.pipe(net.connect(Number(words[1]), words[0])).pipe(process.stdout);
} else if (cluster.isPrimary) {
  cluster.fork();
} else {
  net.createServer({allowHalfOpen: true}, (socket) => socket.pipe(socket)).listen(Number(words[0]));
}
