"""Follows the time of a log, in which some timestamps may be stray."""

import msgspec

from uimeta.model.application import EARLIEST_MS, MAX_DISORDER_MS, MAX_SILENCE_MS, Attempt
from uimeta.model.stray_times import StrayTimes
from uimeta.text import DAY_MS

# A job's start, its stage's and its first task's are enough to show that the work really went on at a distant time.
_EVENTS_TO_CONFIRM = 3
_MAX_JUMPS = 1000


class Clock(msgspec.Struct):
    """The time that the log has reached. Spark logs events in order, so a timestamp far out of line is stray."""

    now_ms: int = -1
    # The application's start, or if that has proved stray, the time of its first work.
    start_ms: int = -1
    # The times of the latest events of the application's work, if they have all been far from `now_ms`.
    distant_ms: list[int] = []
    is_confirmed: bool = False
    # The latest timestamps that were far from `now_ms`, each with what `now_ms` was then. Some may prove stray.
    jumps: dict[int, int] = {}
    # The time of the events before the start, if the two disagree. The next event tells which of them is right.
    rival_start_ms: int = 0

    def start_clock(self, time_ms: int) -> None:
        """Note the application's start, which overrules the few events before it."""
        # The start's own timestamp may have moved the clock already, and must not confirm itself.
        before_ms = self.jumps.get(time_ms, self.now_ms)
        self.is_confirmed = before_ms > 0 and abs(before_ms - time_ms) <= MAX_DISORDER_MS
        # An application may wait in a queue for hours between its start and its first event.
        self.rival_start_ms = before_ms if before_ms > 0 and abs(before_ms - time_ms) > DAY_MS else 0
        self.start_ms, self.now_ms = time_ms, max(self.now_ms, time_ms) if self.is_confirmed else time_ms

    def advance_time(self, time_ms: int) -> None:
        """Note a time that can only move the clock forward, and not by a leap."""
        self._settle_start(time_ms)
        step_ms = time_ms - self.now_ms
        if abs(step_ms) > MAX_DISORDER_MS:
            self._note_jump(time_ms)
        if step_ms > 0 and (step_ms <= MAX_SILENCE_MS or self.now_ms < 0):
            self.now_ms = time_ms

    def follow_time(self, time_ms: int) -> None:
        """Note the time of a job, stage, task or query, or of the end. These can also correct the clock."""
        step_ms = time_ms - self.now_ms
        if not -MAX_DISORDER_MS <= step_ms <= MAX_DISORDER_MS:
            self._follow_jump(time_ms)
            return
        self.is_confirmed = True
        if step_ms > 0:
            self.now_ms = time_ms
        if self.distant_ms:
            self.distant_ms = []

    def follow_times(self, times_ms: list[int]) -> None:
        """Do as `follow_time` does for each. Where none is far from the others, only the latest matters."""
        if times_ms:
            latest_ms = max(times_ms)
            are_close = max(latest_ms, self.now_ms) - min(min(times_ms), self.now_ms) <= MAX_DISORDER_MS
            for time_ms in (latest_ms,) if are_close else times_ms:
                self.follow_time(time_ms)

    def last_event_ms(self, attempt: Attempt, closed_ms: int) -> int:
        """The time of the last credible event. `closed_ms` is when the log's file was closed, or 0 if that is unknown.

        Nothing in a log tells a late end from a long idle time, but no run ends after its log was closed.
        """
        before_end_ms = self.jumps.get(attempt.end_ms, 0) if attempt.completed else 0
        # A zip gives its files' times without their zone.
        is_too_late = 0 < before_end_ms <= closed_ms + DAY_MS < attempt.end_ms == self.now_ms
        return before_end_ms if is_too_late else self.now_ms

    def stray_times(self, attempt: Attempt) -> StrayTimes | None:
        """The stray timestamps so far, if there are any."""
        times = StrayTimes(self.start_ms, attempt.until_ms)
        times.reached_ms = {time_ms: now_ms for time_ms, now_ms in self.jumps.items() if times.is_stray(time_ms)}
        # A start of 0 is 1970, whereas any other time of 0 is unknown.
        has_strays = times.reached_ms or times.is_stray(attempt.start_ms or 1)
        return times if has_strays and 0 < self.start_ms <= attempt.until_ms else None

    def _settle_start(self, time_ms: int) -> None:
        rival_ms, self.rival_start_ms = self.rival_start_ms, 0
        if rival_ms and not self.is_confirmed and abs(time_ms - rival_ms) < abs(time_ms - self.start_ms):
            self.start_ms = self.now_ms = rival_ms
            self.is_confirmed = True

    def _follow_jump(self, time_ms: int) -> None:
        if time_ms <= 0:
            return
        self._settle_start(time_ms)
        self._note_jump(time_ms)
        self.distant_ms.append(time_ms)
        is_credible = self.now_ms < 0 or self.start_ms <= time_ms <= self.now_ms + MAX_SILENCE_MS
        if is_credible or len(self.distant_ms) >= _EVENTS_TO_CONFIRM:
            if not is_credible and (not self.is_confirmed or self.start_ms < EARLIEST_MS <= min(self.distant_ms)):
                self.start_ms = min(self.distant_ms)
            self.now_ms, self.distant_ms, self.is_confirmed = time_ms, [], True

    def _note_jump(self, time_ms: int) -> None:
        self.jumps.setdefault(time_ms, self.now_ms)
        if len(self.jumps) > _MAX_JUMPS:
            del self.jumps[next(iter(self.jumps))]
