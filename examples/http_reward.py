"""Serves the reward of openrlhf_reward.py over HTTP, in OpenRLHF's protocol.

python3 http_reward.py 5000
env: {rewards: [{type: http, url: "http://127.0.0.1:5000/get_reward"}]}
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from openrlhf_reward import reward_func


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(reward_func(request["query"], request["prompts"], request["labels"])).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 1024  # each of Baton's workers keeps up to 32 requests under way


if __name__ == "__main__":
    with Server(("127.0.0.1", int(sys.argv[1])), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}/get_reward", flush=True)
        server.serve_forever()
