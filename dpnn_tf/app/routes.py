"""The app's addresses.

A browser announces an upload, sends its files one by one, and says when it has finished. So each
file streams to disk, and an upload that is too large is refused before any of it is sent.
"""

import asyncio
from urllib.parse import parse_qsl, quote

from jinja2 import ChoiceLoader, PackageLoader
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from data_tools.base.findings import RefusalError
from data_tools.base.tables import table_text
from data_tools.scan.reading.options import ReadingOptions
from dpnn_tf.app import uploads
from dpnn_tf.app.guard import SameOriginOnly
from dpnn_tf.app.messages import in_plain_words
from dpnn_tf.app.table import answer_in_words, worklist_table
from dpnn_tf.app.worklist import Entry, Worklist
from dpnn_tf.reports.file_names import file_stem
from dpnn_tf.reports.rendering import TEMPLATES

_TEMPLATES = TEMPLATES.overlay(
    loader=ChoiceLoader([PackageLoader("dpnn_tf.app"), PackageLoader("dpnn_tf.reports")])
)
_SEE_OTHER = 303


def build_app(worklist: Worklist) -> Starlette:
    """Make the web application that serves a worklist."""
    app = Starlette(
        routes=[
            Route("/", home),
            Route("/model", about_model),
            Route("/worklist", show_worklist),
            Route("/worklist", clear_worklist, methods=["DELETE"]),
            Route("/answers.csv", save_table),
            Route("/uploads/{files:int}/{size:int}", begin_upload, methods=["POST"]),
            Route("/uploads/{key}", receive_file, methods=["PUT"]),
            Route("/uploads/{key}", finish_upload, methods=["POST"]),
            Route("/uploads/{key}", discard_upload, methods=["DELETE"]),
            Route("/scans/{key}", show_scan),
            Route("/scans/{key}", take_statement, methods=["POST"]),
            Route("/scans/{key}/page.html", save_page),
        ],
        middleware=[Middleware(SameOriginOnly)],
        exception_handlers={RefusalError: _refused, ClientDisconnect: _refused, 404: _not_found},
    )
    app.state.worklist = worklist
    return app


def home(request: Request) -> Response:
    limits = {"max_gb": uploads.MAX_BYTES / 1e9, "max_files": uploads.MAX_FILES}
    return HTMLResponse(_render(request, "home.html", **limits))


def about_model(request: Request) -> Response:
    return HTMLResponse(_render(request, "about_model.html"))


def show_worklist(request: Request) -> Response:
    worklist = _worklist(request)
    worklist.discard_abandoned_uploads()
    values = {"entries": list(worklist.entries.values()), "in_words": answer_in_words}
    return HTMLResponse(_render(request, "worklist.html", **values))


def clear_worklist(request: Request) -> Response:
    _worklist(request).clear()
    return Response()


def save_table(request: Request) -> Response:
    worklist = _worklist(request)
    text = table_text(worklist_table(list(worklist.entries.values()), worklist.card))
    # Without the byte-order mark, Excel garbles accented names.
    return _download(text.encode("utf-8-sig", errors="replace"), "text/csv", "answers.csv")


def begin_upload(request: Request) -> Response:
    announced = request.path_params
    uploads.check_limits(announced["files"], announced["size"], "The upload has")
    return JSONResponse({"url": f"/uploads/{_worklist(request).begin_upload().key}"})


async def receive_file(request: Request) -> Response:
    upload = _upload(request)
    try:
        upload.count(files=1)
        with uploads.new_file(upload.folder, request.query_params.get("name", "")) as file:
            async for chunk in request.stream():
                upload.count(size=len(chunk))
                file.write(chunk)
    except (RefusalError, ClientDisconnect):
        _worklist(request).uploads.pop(upload.key, None)
        raise
    finally:
        # Whichever of its files ends last deletes an upload that was refused or given up.
        if upload.key not in _worklist(request).uploads:
            await run_in_threadpool(upload.keep_only, [])
    return Response()


def finish_upload(request: Request) -> Response:
    entries = _worklist(request).finish_upload(_upload(request))
    return JSONResponse({"scans": [f"/scans/{entry.key}" for entry in entries]})


def discard_upload(request: Request) -> Response:
    _worklist(request).discard_upload(request.path_params["key"])
    return Response()


async def show_scan(request: Request) -> Response:
    """Show a scan's page, or its question, as soon as it has been read."""
    worklist, entry = _worklist(request), await _entry_once_read(request)
    if entry.question:
        problem = entry.upload.as_given(entry.question.problem)
        others = len(worklist.asked_alike(entry)) - 1
        page = _render(request, "question.html", entry=entry, problem=problem, others=others)
        return HTMLResponse(page)
    toolbar = _render(request, "toolbar.html", entry=entry)
    return HTMLResponse(_page_of(request, entry).replace("<body>", f"<body>{toolbar}", 1))


async def take_statement(request: Request) -> Response:
    form = dict(parse_qsl((await request.body()).decode(errors="replace")))
    worklist, entry = _worklist(request), await _entry_once_read(request)
    entries = [entry]
    if entry.question:
        stated = None if "unknown" in form else _statement(form, entry.question.option)
        if "all" in form:
            entries = worklist.asked_alike(entry)
        await run_in_threadpool(worklist.state, entries, stated)
    return RedirectResponse(request.url.path if len(entries) == 1 else "/", _SEE_OTHER)


async def save_page(request: Request) -> Response:
    entry = await _entry_once_read(request)
    name = f"{file_stem(entry.title)}-{entry.key[:4]}.html"
    return _download(_page_of(request, entry).encode(), "text/html", name)


def _statement(form: dict[str, str], option: str) -> ReadingOptions:
    try:
        if option == "frames":
            return ReadingOptions(frames=f"{form['first']}-{form['last']}")
        return ReadingOptions(orientation=form["axis1"] + form["axis2"] + form["axis3"])
    except (KeyError, ValidationError) as error:
        raise HTTPException(400, "That statement is not possible. Go back and mend it.") from error


def _worklist(request: Request) -> Worklist:
    return request.app.state.worklist


def _upload(request: Request) -> uploads.Upload:
    if upload := _worklist(request).uploads.get(request.path_params["key"]):
        return upload
    raise HTTPException(400, "The upload was broken off. Add the files again.")


async def _entry_once_read(request: Request) -> Entry:
    entries, key = _worklist(request).entries, request.path_params["key"]
    if entry := entries.get(key):
        await asyncio.wait([asyncio.wrap_future(entry.task)])
        if key in entries and not entry.is_pending:
            return entry
    raise HTTPException(404)


def _page_of(request: Request, entry: Entry) -> str:
    try:
        return _worklist(request).page_of(entry).read_text(encoding="utf-8")
    except FileNotFoundError as error:
        raise HTTPException(404) from error


def _render(request: Request, template: str, **values: object) -> str:
    card = _worklist(request).card
    return _TEMPLATES.get_template(template).render(card=card, simulated=card.simulated, **values)


def _download(content: bytes, media_type: str, name: str) -> Response:
    disposition = f"attachment; filename*=utf-8''{quote(name)}"
    return Response(content, media_type=media_type, headers={"Content-Disposition": disposition})


def _refused(request: Request, error: Exception) -> Response:
    findings = error.findings if isinstance(error, RefusalError) else ()
    return Response(in_plain_words(findings), 400, media_type="text/plain")


def _not_found(request: Request, error: Exception) -> Response:
    return HTMLResponse(_render(request, "gone.html"), 404)
