"""An HTTP server on loopback that records what it is asked."""

import functools
import http.server
import threading


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        if self.server.is_like_s3:
            self.path = self.path.replace("+", "%20")
        route = self.server.routes.get(self.path) or self.server.routes.get(self.path.split("?")[0])
        if route is None:
            super().do_GET()
        elif answer := route(self) if callable(route) else route:
            status, headers, body = answer
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *args):
        pass


class Server(http.server.ThreadingHTTPServer):
    """Serves a folder. `routes` overrides a path with `(status, headers, body)`, or with a function
    of the handler that returns that, or that answers by itself and returns nothing."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), functools.partial(Handler, directory=str(folder)))
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.routes, self.requests = {}, []
        # S3 reads a `+` in a path as a space.
        self.is_like_s3 = False
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def paths(self):
        return [path for path, _ in self.requests]

    def stop(self):
        self.shutdown()
        self.server_close()
