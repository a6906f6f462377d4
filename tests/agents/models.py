"""Model servers that order the given shell commands, one in each turn, and keep each request."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LAST_WORDS = "That was all."


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.partition("?")[0] != self.server.path:
            return self.send_error(404)
        events = self.server.answer(json.loads(body))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


class Model(ThreadingHTTPServer):
    """turns[n] is the request that came after n commands."""

    def __init__(self, commands):
        super().__init__(("127.0.0.9", 0), Handler)
        self.commands, self.turns = commands, []
        self.dest = "{}:{}".format(*self.server_address)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def answer(self, request):
        """An agent also asks for titles and the like, with no tools on offer."""
        turn = len(self.turns)
        if not request.get("tools"):
            return self.stream(turn, None)
        self.turns.append(request)
        return self.stream(turn, self.commands[turn] if turn < len(self.commands) else None)


class Messages(Model):
    """Anthropic's API."""

    path = "/v1/messages"

    def stream(self, turn, command):
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{turn}", "type": "message", "role": "assistant", "content": []}
        if command:
            block = {"type": "tool_use", "id": f"toolu_{turn}", "name": "Bash", "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
        else:
            block = {"type": "text", "text": ""}
            delta = {"type": "text_delta", "text": LAST_WORDS}
        stop = {"stop_reason": "tool_use" if command else "end_turn"}
        return [
            {"type": "message_start", "message": message | {"model": "mock", "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": usage},
            {"type": "message_stop"},
        ]


class Responses(Model):
    """OpenAI's API."""

    path = "/v1/responses"

    def stream(self, turn, command):
        if command:
            item = {"type": "function_call", "call_id": f"call_{turn}", "name": "exec_command"}
            item["arguments"] = json.dumps({"cmd": command})
        else:
            text = {"type": "output_text", "text": LAST_WORDS}
            item = {"type": "message", "role": "assistant", "id": f"msg_{turn}", "content": [text]}
        return [
            {"type": "response.created", "response": {"id": f"resp_{turn}"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": f"resp_{turn}"}},
        ]
