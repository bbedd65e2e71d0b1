"""A document job: writes one invoice, with a logo, as a PDF, a Word file and a spreadsheet."""

import io

import docx
import openpyxl
from PIL import Image, ImageDraw
from reportlab import platypus
from reportlab.lib.styles import getSampleStyleSheet

TITLE = "Invoice 42"
LINES = [["Item", "Price"], *([f"Part {number}", str(3 * number)] for number in range(1, 21))]


def draw_logo() -> bytes:
    logo = Image.new("RGB", (240, 80), "navy")
    ImageDraw.Draw(logo).text((20, 20), "Shop", font_size=36)
    logo.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def as_pdf(logo: bytes) -> bytes:
    heading = platypus.Paragraph(TITLE, getSampleStyleSheet()["Title"])
    document = platypus.SimpleDocTemplate(file := io.BytesIO())
    document.build([platypus.Image(io.BytesIO(logo)), heading, platypus.Table(LINES)])
    return file.getvalue()


def as_word(logo: bytes) -> bytes:
    document = docx.Document()
    document.add_picture(io.BytesIO(logo))
    document.add_heading(TITLE)
    for line in LINES:
        document.add_paragraph("\t".join(line))
    document.save(file := io.BytesIO())
    return file.getvalue()


def as_spreadsheet() -> bytes:
    workbook = openpyxl.Workbook()
    for line in LINES:
        workbook.active.append(line)
    workbook.save(file := io.BytesIO())
    return file.getvalue()


def main() -> None:
    logo = draw_logo()
    # The rest of each file holds the time at which it was written.
    print(as_pdf(logo)[:4], as_word(logo)[:2], as_spreadsheet()[:2])
