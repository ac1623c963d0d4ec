"""The scans that the app was given, from their upload to their pages."""

import logging
import secrets
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from data_tools.base.findings import RefusalError
from data_tools.scan.reading.dicom.series import forget_labels
from data_tools.scan.reading.options import MissingStatement, ReadingOptions
from dpnn_tf.app.messages import in_plain_words, statements_made, without_commands
from dpnn_tf.app.unpacking import scans_in_upload
from dpnn_tf.app.uploads import Upload
from dpnn_tf.reports.patient_page import title_of, write_patient_page
from serving.predictor import Prediction, Predictor

ABANDONED_AFTER_S = 300
"""An unfinished upload is deleted when nothing has arrived for this long."""

_ASK_FOR_HELP = "If that fails, tell whoever started the app."
_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Entry:
    """One scan. It is being read, or waits for the user's statement, or has its page."""

    upload: Upload
    scan: Path
    answer: Prediction
    """Without arrays or findings. Until there is a page, only its path and identity count."""
    key: str = field(default_factory=lambda: secrets.token_hex(6))
    reading: ReadingOptions = field(default_factory=ReadingOptions)
    is_pending: bool = True
    question: MissingStatement | None = None
    task: Future[None] = field(default_factory=Future)

    @property
    def title(self) -> str:
        return title_of(self.answer)


class Worklist:
    """Answers uploads in the background. It keeps their files and pages in ``folder``."""

    def __init__(self, predictor: Predictor, folder: Path) -> None:
        self.card = predictor.card
        self.uploads: dict[str, Upload] = {}
        """Those that are still arriving."""
        self.entries: dict[str, Entry] = {}
        self._predictor, self._folder = predictor, folder
        self._changing = threading.RLock()
        # A lone scan does not wait behind another tab's cohort.
        self._lone_scans, self._batches = ThreadPoolExecutor(1), ThreadPoolExecutor(2)

    def begin_upload(self) -> Upload:
        upload = Upload(self._folder)
        self.uploads[upload.key] = upload
        return upload

    def discard_upload(self, key: str) -> None:
        if upload := self.uploads.pop(key, None):
            upload.keep_only([])

    def discard_abandoned_uploads(self) -> None:
        for upload in list(self.uploads.values()):
            if time.monotonic() - upload.last_heard > ABANDONED_AFTER_S:
                self.discard_upload(upload.key)

    def finish_upload(self, upload: Upload) -> list[Entry]:
        """Find the scans of an upload that has arrived whole, and start on them."""
        self.uploads.pop(upload.key, None)
        try:
            scans = scans_in_upload(upload.folder)
        except BaseException:
            upload.keep_only([])
            raise
        entries = [
            Entry(upload, scan, Prediction(upload.name_of(scan), "refused", "")) for scan in scans
        ]
        with self._changing:
            for entry in entries:
                self._start(entry, is_alone=len(entries) == 1, refused=scans[entry.scan])
                self.entries[entry.key] = entry
        return entries

    def asked_alike(self, entry: Entry) -> list[Entry]:
        """Return the scans of an entry's upload that wait for the same statement, itself too."""
        problem = entry.question and entry.question.problem
        waiting = self._of_upload(entry.upload)
        return [other for other in waiting if other.question and other.question.problem == problem]

    def state(self, entries: list[Entry], stated: ReadingOptions | None) -> None:
        """Read waiting scans again with a statement. None, for "I do not know", refuses them."""
        with self._changing:
            for entry in entries:
                question, refused = entry.question, None
                if question is None:
                    continue
                if stated is None:
                    remedy = "Ask whoever made the file, or add the original DICOM series."
                    refused = RefusalError(replace(question, remedy=remedy))
                else:
                    statement: dict[str, str] = {question.option: getattr(stated, question.option)}
                    entry.reading = entry.reading.model_copy(update=statement)
                self._start(entry, len(entries) == 1, refused)

    def page_of(self, entry: Entry) -> Path:
        return self._folder / f"{entry.key}.html"

    def clear(self) -> None:
        """Forget every scan, and delete its files. One that is just being read is left."""
        with self._changing:
            entries = list(self.entries.values())
            for entry in entries:
                if not entry.is_pending or entry.task.cancel():
                    del self.entries[entry.key]
                    self.page_of(entry).unlink(missing_ok=True)
            for upload in {entry.upload for entry in entries}:
                self._delete_what_is_read(upload)

    def close(self) -> None:
        """Drop the scans that are queued, and wait for those that are being read."""
        for entry in list(self.entries.values()):
            entry.task.cancel()
        self._lone_scans.shutdown()
        self._batches.shutdown()

    def _start(self, entry: Entry, is_alone: bool, refused: RefusalError | None) -> None:
        pool = self._lone_scans if is_alone else self._batches
        entry.task = pool.submit(self._work_on, entry, refused)
        entry.is_pending, entry.question = True, None

    def _work_on(self, entry: Entry, refused: RefusalError | None) -> None:
        question = None
        try:
            if refused:
                answer = replace(entry.answer, message=in_plain_words(refused.findings))
            else:
                answer = self._predict(entry)
            asked = [found for found in answer.findings if isinstance(found, MissingStatement)]
            if asked:
                question = asked[0]
            else:
                write_patient_page(self.page_of(entry), answer, self.card, title_of(answer))
        except Exception:  # One scan's failure must not stop the others, or go unseen.
            _log.exception("The app failed on a scan.")
            message = f"The app failed on this scan. Add it again. {_ASK_FOR_HELP}"
            answer = replace(entry.answer, message=message)
        answer = replace(answer, volume=None, attribution=None, projection=None, picture=None)
        with self._changing:
            entry.answer = replace(answer, findings=())
            entry.question, entry.is_pending = question, False
            self._delete_what_is_read(entry.upload)

    def _predict(self, entry: Entry) -> Prediction:
        try:
            (answer,) = self._predictor.predict([entry.scan], entry.reading, explain=True)
        except RefusalError as error:
            _log.error("%s", error)
            message = f"The model did not answer. Add the scan again later. {_ASK_FOR_HELP}"
            return replace(entry.answer, message=message)
        message = entry.upload.as_given(without_commands(answer.message, answer.findings))
        message = " ".join([message, *statements_made(entry.reading)]).strip()
        return replace(answer, path=entry.answer.path, message=message)

    def _of_upload(self, upload: Upload) -> list[Entry]:
        return [entry for entry in list(self.entries.values()) if entry.upload is upload]

    def _delete_what_is_read(self, upload: Upload) -> None:
        entries = self._of_upload(upload)
        if not any(entry.is_pending for entry in entries):
            upload.keep_only([entry.scan for entry in entries if entry.question])
            forget_labels()
