"""A job that reads a table from S3, sums it with pandas and writes the result back. It plays S3 itself, on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import boto3
import pandas

SALES = "day,region,amount\n" + "".join(f"2024-01-{n % 28 + 1:02},{'NESW'[n % 4]},{n}\n" for n in range(2000))


class Bucket(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.answer(SALES.encode())

    def do_PUT(self) -> None:
        print(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.answer(b"")

    def answer(self, body: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    with HTTPServer(("127.0.0.1", 0), Bucket) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        session = boto3.Session("id", "key", region_name="eu-west-1")
        s3 = session.client("s3", endpoint_url=f"http://127.0.0.1:{server.server_port}")
        sales = pandas.read_csv(s3.get_object(Bucket="sales", Key="january.csv")["Body"], parse_dates=["day"])
        weekly = sales.groupby([sales["day"].dt.isocalendar().week, "region"])["amount"].sum().unstack()
        s3.put_object(Bucket="sales", Key="weekly.csv", Body=weekly.to_csv().encode())
