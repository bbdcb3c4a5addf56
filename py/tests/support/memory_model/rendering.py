"""A program as a PTX kernel. Its one argument gets the outcome: what the shown reads got, then each location."""

from support.memory_model.axioms import COPIES, MEETINGS

_HEADER = ".version 8.6\n.target sm_90\n.address_size 64\n"
_ENTRY = """.visible .entry program(.param .u64 outcome) {
.reg .pred p, go, is_mine;
.reg .b32 got, sum, block, thread;
.reg .b64 out, source, state;
ld.param.u64 out, [outcome];
cvta.to.global.u64 out, out;"""
_PLAIN = {"commit": "cp.async.commit_group;", "proxy_fence": "fence.proxy.async;", "syncthreads": "bar.sync 0;"}


def launch(program):
    """The keywords of `ptx_kernel`, except for `src`."""
    outputs = sum(op.shown for _, _, op in program.ops()) + len(program.locations())
    return {
        "entry": "program",
        "args": [f"outcome: out u32[{outputs}] = 0"],
        "grid": [1 + max(place.block for place in program.places)],
        "block": [32 + 32 * max(place.warp for place in program.places)],
    }


def constant_ptx(outcome):
    stores = [f"st.global.u32 [out+{4 * slot}], {value};" for slot, value in enumerate(outcome)]
    return "\n".join([_HEADER, _ENTRY, *stores, "ret;", "}\n"])


def ptx(program):
    return _Renderer(program).text()


class _Renderer:
    def __init__(self, program):
        self.program, self.ops = program, program.ops()
        shown = [(thread, index) for thread, index, op in self.ops if op.shown]
        self.slots = {key: 4 * slot for slot, key in enumerate([*shown, *program.locations()])}
        self.named = sorted({op.name for _, _, op in self.ops if op.kind in ("bar_sync", "bar_arrive")})
        self.copied = [op.value for _, _, op in self.ops if op.kind in COPIES]

    def text(self):
        cells = sorted({op.cell for _, _, op in self.ops if op.cell[:1] in ("s", "m")} | set(self._mbarriers(self.ops)))
        registers = sorted({op.name for _, _, op in self.ops if str(op.name).startswith("r")})
        lines = [_HEADER, *(f".shared .align 16 .b32 {cell}[4];" for cell in cells)]
        lines += [f".global .align 16 .u32 from{value}[4] = {{{value}, 0, 0, 0}};" for value in self.copied]
        lines += [_ENTRY, *(f".reg .b32 {name};\nmov.u32 {name}, 0;" for name in registers)]
        lines += ["mov.u32 block, %ctaid.x;", "mov.u32 thread, %tid.x;"]
        blocks = sorted({place.block for place in self.program.places})
        lines += [f"setp.eq.u32 p, block, {block};\n@p bra block{block};" for block in blocks] + ["ret;"]
        for block in blocks:
            lines += ["", f"block{block}:", *self._block(block), "ret;"]
        return "\n".join([*lines, "}\n"])

    @staticmethod
    def _mbarriers(ops):
        """Each one, as often as something arrives on it."""
        return [op.name if op.kind == "bulk" else op.cell for _, _, op in ops if op.kind in ("arrive", "bulk")]

    def _tid(self, thread):
        return 32 * self.program.places[thread].warp + self.program.places[thread].lane

    def _only(self, thread, label, lines):
        return [f"setp.ne.u32 p, thread, {self._tid(thread)};", f"@p bra {label};", *lines, f"{label}:"] * bool(lines)

    def _is_among(self, threads):
        first, *others = map(self._tid, threads)
        tests = [f"setp.eq.or.u32 is_mine, thread, {tid}, is_mine;" for tid in others]
        return [f"setp.eq.u32 is_mine, thread, {first};", *tests]

    def _block(self, block):
        threads = [thread for thread, place in enumerate(self.program.places) if place.block == block]
        ops = [(thread, index, op) for thread, index, op in self.ops if thread in threads]
        shared, arrivals = sorted({op.cell for _, _, op in ops if op.cell.startswith("s")}), self._mbarriers(ops)
        setup = [f"st.shared.u32 [{cell}], 0;" for cell in shared]
        setup += [f"mbarrier.init.shared.b64 [{cell}], {arrivals.count(cell)};" for cell in sorted(set(arrivals))]
        setup += [_PLAIN["proxy_fence"]] * any(op.kind == "bulk" for _, _, op in ops)
        lines = [*self._only(threads[0], f"set{block}", setup), "bar.sync 0;"] * bool(setup)
        if any(op.name in self.named for _, _, op in ops):
            # A named barrier waits for every lane of a warp that has not exited.
            lines += [*self._is_among(threads), "@!is_mine ret;"]
        lines += self._stages(threads, ops)
        if shared:
            slots = {cell: self.slots[f"{cell}_{block}"] for cell in shared}
            saves = [f"ld.shared.u32 got, [{cell}];\nst.global.u32 [out+{slot}], got;" for cell, slot in slots.items()]
            lines += ["cp.async.wait_all;"] * any(op.kind == "cp_async" for _, _, op in ops)
            lines += ["bar.sync 0;", *self._only(threads[0], f"saved{block}", saves)]
        return lines

    @staticmethod
    def _is_common(op):
        """Whether all members meet at one instruction. Lanes may also meet from different ones, so half do."""
        return op.kind == "syncthreads" or (op.kind in ("syncwarp", "shuffle", "vote") and op.name % 2 == 0)

    def _stages(self, threads, ops):
        lines, done = [], dict.fromkeys(threads, 0)

        def catch_up(thread, stop):
            own = [line for index in range(done[thread], stop) for line in self._guarded(thread, index)]
            lines.extend(self._only(thread, f"skip{thread}_{stop}", own))
            done[thread] = stop + 1

        for _, meeting in sorted({op.name: op for _, _, op in ops if self._is_common(op)}.items()):
            members = self.program.members(meeting)
            for thread, index, _ in members:
                catch_up(thread, index)
            if meeting.kind == "syncthreads":
                lines.append(_PLAIN[meeting.kind])
            else:
                lines += self._is_among(thread for thread, _, _ in members)
                lines.append(f"@is_mine {self._meeting(members[0][0], meeting)}")
        for thread in threads:
            catch_up(thread, len(self.program.threads[thread]))
        return lines

    def _guarded(self, thread, index):
        op, label = self.program.threads[thread][index], f"at{thread}_{index}"
        lines = self._instruction(thread, op)
        if op.until is not None:
            test = "setp.eq.u32 go, got, 0;" if op.kind == "cas" else f"setp.ge.u32 go, got, {op.until};"
            lines = [f"{label}:", *lines, *[test] * (op.kind != "wait"), f"@!go bra {label};"]
        if str(op.name).startswith("r"):
            lines.append(f"mov.u32 {op.name}, got;")
        if op.shown:
            lines.append(f"st.global.u32 [out+{self.slots[thread, index]}], got;")
        if op.when:
            lines = [f"setp.ne.u32 p, {op.when[0]}, {op.when[1]};", f"@p bra not_{label};", *lines, f"not_{label}:"]
        return lines

    def _meeting(self, thread, op):
        places = [self.program.places[member] for member, _, _ in self.program.members(op)]
        mask = hex(sum(1 << place.lane for place in places))
        if op.kind == "syncwarp":
            return f"bar.warp.sync {mask};"
        if op.kind == "shuffle":
            return f"shfl.sync.idx.b32 sum, thread, {places[0].lane}, 31, {mask};"
        if op.kind == "vote":
            return f"vote.sync.any.pred go, p, {mask};"
        warps = [place.warp for place in places]
        # `bar` is aligned: the lanes of a warp may not reach it from different places.
        opcode = "bar" if warps.count(self.program.places[thread].warp) == 1 else "barrier"
        return f"{opcode}.{op.kind.removeprefix('bar_')} {1 + self.named.index(op.name)}, {32 * len(set(warps))};"

    def _instruction(self, thread, op):
        if op.kind in MEETINGS:
            return [self._meeting(thread, op)]
        order = {"weak": "", "volatile": ".volatile"}.get(op.sem, f".{op.sem}.{op.scope}")
        space, at = ("global", f"[out+{self.slots[op.cell]}]") if op.cell[:1] == "g" else ("shared", f"[{op.cell}]")
        match op.kind:
            case "load":
                return [f"ld{order}.{space}.u32 got, {at};"]
            case "store":
                sums = [f"add.u32 sum, sum, {name};" for name in op.plus]
                return [f"mov.u32 sum, {op.value};", *sums, f"st{order}.{space}.u32 {at}, sum;"]
            case "add":
                return [f"atom{order}.{space}.add.u32 got, {at}, {op.value};"]
            case "exch":
                return [f"atom{order}.{space}.exch.b32 got, {at}, {op.value};"]
            case "cas":
                return [f"atom{order}.{space}.cas.b32 got, {at}, 0, {op.value};"]
            case "red":
                return [f"red{order}.{space}.add.u32 {at}, {op.value};"]
            case "fence":
                return [f"membar.{op.scope.replace('gpu', 'gl')};" if op.sem == "membar" else f"fence{order};"]
            case "arrive":
                return [f"mbarrier.arrive{order}.shared.b64 state, {at};"]
            case "wait":
                return [f"mbarrier.try_wait.parity{order}.shared.b64 go, {at}, 0;"]
            case "cp_async":
                return [f"mov.u64 source, from{op.value};", f"cp.async.ca.shared.global {at}, [source], 4;"]
            case "wait_group":
                return [f"cp.async.wait_group {op.value};"]
            case "bulk":
                opcode = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                return [
                    f"mov.u64 source, from{op.value};",
                    f"mbarrier.arrive.expect_tx.shared.b64 state, [{op.name}], 16;",
                    f"{opcode} {at}, [source], 16, [{op.name}];",
                ]
        return [_PLAIN[op.kind]]
