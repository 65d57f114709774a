; The loop that calls a program's kernels, and the team of threads that shares its tiles. runtime.py fills in
; the names that start with a dollar sign. All tables are of 64-bit words.
;
; code:  whether to let go of the GIL, the most operands of a kernel, the number of threads (0 if nothing is
;        tiled), the bytes of scratch for each, the number of phases; then the phases
; phase: its number of tiles, where the next phase starts, how many of the tiles are whole, where the kernels
;        for a shorter last one start; then the kernels for a whole tile, and 0; then those others, and 0
; kernel: its address, its number of operands; then (base, offset, bytes per tile) for each
; bases: the base addresses
; team:  [0] taken by a call, [8] the job, [16] helpers inside it, [24 + 2i] helper i is asleep, [25 + 2i] its lock
; job:   [0] code, [1] bases, [2] a check has failed, and for phase p: [8 + 16p] tiles taken, [16 + 16p] finished

define internal ptr @at(ptr %table, i64 %i) alwaysinline {
  %place = getelementptr i64, ptr %table, i64 %i
  ret ptr %place
}

define internal i64 @word(ptr %table, i64 %i) alwaysinline {
  %place = call ptr @at(ptr %table, i64 %i)
  %word = load i64, ptr %place
  ret i64 %word
}

define internal ptr @data(ptr %args, i64 %i) alwaysinline {
  %place = call ptr @at(ptr %args, i64 %i)
  %array = load ptr, ptr %place
  %field = getelementptr i8, ptr %array, i64 $DATA
  %data = load ptr, ptr %field
  ret ptr %data
}

; The kernels from position %first on, for one tile.
; Returns 0, or the position in the code of the kernel whose check failed.
define internal i64 @kernels(ptr %code, i64 %first, ptr %bases, i64 %tile, i64 %thread) {
entry:
  %most = call i64 @word(ptr %code, i64 1)
  %operands = alloca i64, i64 %most
  %scratch = call i64 @word(ptr %code, i64 3)
  %own = mul i64 %scratch, %thread
  br label %next
next:
  %at = phi i64 [%first, %entry], [%after, %call]
  %kernel = call i64 @word(ptr %code, i64 %at)
  %end = icmp eq i64 %kernel, 0
  br i1 %end, label %done, label %start
start:
  %at1 = add i64 %at, 1
  %count = call i64 @word(ptr %code, i64 %at1)
  %at2 = add i64 %at, 2
  br label %operand
operand:
  %i = phi i64 [0, %start], [%i1, %operand]
  %p = phi i64 [%at2, %start], [%after, %operand]
  %after = add i64 %p, 3
  %triple = call ptr @at(ptr %code, i64 %p)
  %which = call i64 @word(ptr %triple, i64 0)
  %offset = call i64 @word(ptr %triple, i64 1)
  %stride = call i64 @word(ptr %triple, i64 2)
  %base = call i64 @word(ptr %bases, i64 %which)
  %along = mul i64 %stride, %tile
  %private = icmp eq i64 %which, $SCRATCH
  %shift = select i1 %private, i64 %own, i64 %along
  %begin = add i64 %base, %offset
  %address = add i64 %begin, %shift
  %place = call ptr @at(ptr %operands, i64 %i)
  store i64 %address, ptr %place
  %i1 = add i64 %i, 1
  %more = icmp ult i64 %i1, %count
  br i1 %more, label %operand, label %call
call:
  %function = inttoptr i64 %kernel to ptr
  %failed = call i64 %function(ptr %operands)
  %fine = icmp eq i64 %failed, 0
  br i1 %fine, label %next, label %done
done:
  %status = phi i64 [0, %next], [%at, %call]
  ret i64 %status
}

; Go through the phases, taking tiles while any are left. A phase of one tile is for thread 0, the caller.
define internal i64 @work(ptr %job, i64 %thread) {
entry:
  %code = load ptr, ptr %job
  %basesplace = call ptr @at(ptr %job, i64 1)
  %bases = load ptr, ptr %basesplace
  %stop = call ptr @at(ptr %job, i64 2)
  %start = call ptr @at(ptr %job, i64 8)
  %threads = call i64 @word(ptr %code, i64 2)
  %phases = call i64 @word(ptr %code, i64 4)
  %wanted = icmp ult i64 %thread, %threads
  br i1 %wanted, label %begin, label %done
begin:
  %phase = phi i64 [5, %entry], [%following, %next]
  %taken = phi ptr [%start, %entry], [%onward, %next]
  %left = phi i64 [%phases, %entry], [%fewer, %next]
  %finished = call ptr @at(ptr %taken, i64 8)
  %header = call ptr @at(ptr %code, i64 %phase)
  %tiles = load i64, ptr %header
  %many = icmp ugt i64 %tiles, 1
  %caller = icmp eq i64 %thread, 0
  %mine = or i1 %many, %caller
  br i1 %mine, label %take, label %wait
take:
  %tile = atomicrmw add ptr %taken, i64 1 seq_cst
  %real = icmp ult i64 %tile, %tiles
  br i1 %real, label %compute, label %wait
compute:
  %whole = call i64 @word(ptr %header, i64 2)
  %other = call i64 @word(ptr %header, i64 3)
  %usual = add i64 %phase, 4
  %short = icmp eq i64 %tile, %whole
  %first = select i1 %short, i64 %other, i64 %usual
  %moves = select i1 %short, i64 0, i64 %tile
  %status = call i64 @kernels(ptr %code, i64 %first, ptr %bases, i64 %moves, i64 %thread)
  %fine = icmp eq i64 %status, 0
  br i1 %fine, label %count, label %fail
count:
  atomicrmw add ptr %finished, i64 1 seq_cst
  br label %take
fail:
  store atomic i64 1, ptr %stop seq_cst, align 8
  ret i64 %status
wait:
  %sofar = load atomic i64, ptr %finished seq_cst, align 8
  %all = icmp eq i64 %sofar, %tiles
  br i1 %all, label %next, label %pause
pause:
  call void inttoptr (i64 $YIELD to ptr)()
  %stopped = load atomic i64, ptr %stop seq_cst, align 8
  %going = icmp eq i64 %stopped, 0
  br i1 %going, label %wait, label %done
next:
  %following = call i64 @word(ptr %header, i64 1)
  %onward = call ptr @at(ptr %taken, i64 16)
  %fewer = sub i64 %left, 1
  %last = icmp eq i64 %fewer, 0
  br i1 %last, label %done, label %begin
done:
  ret i64 0
}

; A helper's whole life. It stays awake for a moment after a job, since in a loop the next one comes soon.
define void @serve(ptr %team, i64 %thread) {
entry:
  %jobplace = call ptr @at(ptr %team, i64 8)
  %inside = call ptr @at(ptr %team, i64 16)
  %twice = shl i64 %thread, 1
  %beds = call ptr @at(ptr %team, i64 24)
  %asleep = call ptr @at(ptr %beds, i64 %twice)
  %lock = call i64 @word(ptr %asleep, i64 1)
  br label %look
look:
  %patience = phi i64 [0, %entry], [$PATIENCE, %leave], [%less, %idle], [$PATIENCE, %sleep]
  call void inttoptr (i64 $YIELD to ptr)()
  %seen = load atomic ptr, ptr %jobplace seq_cst, align 8
  %none = icmp eq ptr %seen, null
  br i1 %none, label %idle, label %enter
enter:
  atomicrmw add ptr %inside, i64 1 seq_cst
  %job = load atomic ptr, ptr %jobplace seq_cst, align 8
  %gone = icmp eq ptr %job, null
  br i1 %gone, label %leave, label %help
help:
  call i64 @work(ptr %job, i64 %thread)
  br label %leave
leave:
  atomicrmw sub ptr %inside, i64 1 seq_cst
  br label %look
idle:
  %less = sub i64 %patience, 1
  %tired = icmp slt i64 %less, 0
  br i1 %tired, label %sleep, label %look
sleep:
  store atomic i64 1, ptr %asleep seq_cst, align 8
  call i32 inttoptr (i64 $PyThread_acquire_lock to ptr)(i64 %lock, i32 1)
  br label %look
}

; Run a tiled program, with the team unless another call has it.
define internal i64 @share(ptr %code, ptr %bases, ptr %team) {
entry:
  %threads = call i64 @word(ptr %code, i64 2)
  %phases = call i64 @word(ptr %code, i64 4)
  %lines = mul i64 %phases, 128
  %bytes = add i64 %lines, 64
  %job = alloca i8, i64 %bytes, align 64
  call void @llvm.memset.p0.i64(ptr %job, i8 0, i64 %bytes, i1 false)
  store ptr %code, ptr %job
  %basesplace = call ptr @at(ptr %job, i64 1)
  store ptr %bases, ptr %basesplace
  %jobplace = call ptr @at(ptr %team, i64 8)
  %inside = call ptr @at(ptr %team, i64 16)
  %beds = call ptr @at(ptr %team, i64 24)
  %busy = atomicrmw xchg ptr %team, i64 1 seq_cst
  %free = icmp eq i64 %busy, 0
  br i1 %free, label %post, label %alone
alone:
  %a = call i64 @work(ptr %job, i64 0)
  ret i64 %a
post:
  store atomic ptr %job, ptr %jobplace seq_cst, align 8
  br label %next
next:
  %previous = phi i64 [0, %post], [%thread, %knock], [%thread, %wake]
  %thread = add i64 %previous, 1
  %more = icmp ult i64 %thread, %threads
  br i1 %more, label %knock, label %together
knock:
  %twice = shl i64 %thread, 1
  %bed = call ptr @at(ptr %beds, i64 %twice)
  %asleep = atomicrmw xchg ptr %bed, i64 0 seq_cst
  %awake = icmp eq i64 %asleep, 0
  br i1 %awake, label %next, label %wake
wake:
  %lock = call i64 @word(ptr %bed, i64 1)
  call void inttoptr (i64 $PyThread_release_lock to ptr)(i64 %lock)
  br label %next
together:
  %b = call i64 @work(ptr %job, i64 0)
  store atomic ptr null, ptr %jobplace seq_cst, align 8
  br label %drain
drain:
  %still = load atomic i64, ptr %inside seq_cst, align 8
  %empty = icmp eq i64 %still, 0
  br i1 %empty, label %done, label %pause
pause:
  call void inttoptr (i64 $YIELD to ptr)()
  br label %drain
done:
  store atomic i64 0, ptr %team seq_cst, align 8
  ret i64 %b
}

; Python's run(code, bases, team, *arrays). The addresses of the arrays go into the bases.
define ptr @run(ptr %self, ptr %args, i64 %count) {
entry:
  %code = call ptr @data(ptr %args, i64 0)
  %bases = call ptr @data(ptr %args, i64 1)
  %team = call ptr @data(ptr %args, i64 2)
  br label %next
next:
  %i = phi i64 [3, %entry], [%i1, %argument]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %argument, label %start
argument:
  %data = call ptr @data(ptr %args, i64 %i)
  %which = add i64 %i, $SHIFT
  %place = call ptr @at(ptr %bases, i64 %which)
  store ptr %data, ptr %place
  %i1 = add i64 %i, 1
  br label %next
start:
  %flag = call i64 @word(ptr %code, i64 0)
  %short = icmp eq i64 %flag, 0
  br i1 %short, label %held, label %released
held:
  %a = call i64 @kernels(ptr %code, i64 9, ptr %bases, i64 0, i64 0)
  br label %done
released:
  %state = call ptr inttoptr (i64 $PyEval_SaveThread to ptr)()
  %threads = call i64 @word(ptr %code, i64 2)
  %plain = icmp eq i64 %threads, 0
  br i1 %plain, label %single, label %tiled
single:
  %b = call i64 @kernels(ptr %code, i64 9, ptr %bases, i64 0, i64 0)
  br label %back
tiled:
  %c = call i64 @share(ptr %code, ptr %bases, ptr %team)
  br label %back
back:
  %either = phi i64 [%b, %single], [%c, %tiled]
  call void inttoptr (i64 $PyEval_RestoreThread to ptr)(ptr %state)
  br label %done
done:
  %status = phi i64 [%a, %held], [%either, %back]
  %result = call ptr inttoptr (i64 $PyLong_FromLongLong to ptr)(i64 %status)
  ret ptr %result
}

declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
