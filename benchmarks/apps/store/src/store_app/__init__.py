"""A Flask service that keeps an encrypted value through SQLAlchemy, and answers one request for it on loopback."""

import http.client
import threading

import sqlalchemy
import waitress
from cryptography.fernet import Fernet
from flask import Flask, render_template_string
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

app = Flask(__name__)
cipher = Fernet(Fernet.generate_key())
engine = sqlalchemy.create_engine(
    "sqlite://", poolclass=sqlalchemy.StaticPool, connect_args={"check_same_thread": False}
)


class Model(DeclarativeBase):
    pass


class Note(Model):
    __tablename__ = "notes"
    name: Mapped[str] = mapped_column(primary_key=True)
    encrypted: Mapped[bytes]


@app.get("/notes/<name>")
def show(name: str) -> str:
    with Session(engine) as session:
        text = cipher.decrypt(session.get_one(Note, name).encrypted).decode()
    return render_template_string("<p>{{ text }}</p>", text=text)


def main() -> None:
    Model.metadata.create_all(engine)
    with Session(engine) as session, session.begin():
        session.add(Note(name="first", encrypted=cipher.encrypt(b"kept")))
    server = waitress.create_server(app, host="127.0.0.1", port=0)
    threading.Thread(target=server.run, daemon=True).start()
    client = http.client.HTTPConnection("127.0.0.1", int(server.effective_port))
    client.request("GET", "/notes/first")
    print(client.getresponse().read().decode())
    client.close()
