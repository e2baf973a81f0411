/* Part of `runtime.c`: the messages that a program sends by itself, and how a deadlock is found.
 *
 * A message carries its tag in its head, so all from one rank arrive in order and can be counted.
 * A rank that has waited long sends its sender a query with that count. If the sender has posted no
 * more, and waits too, it passes the query on. One that comes round, or reaches a rank that waits
 * for all at a checkpoint, shows that the wait can never end. */

enum { PAYLOAD = 1, QUERY = 2, POLLS_PER_QUERY = 1 << 11, OF_COLLECTIVE = -1 };

typedef struct {
    int64_t tag, count, type, unused;
} head;

typedef struct {
    int64_t origin, sender, hops, accepted, checkpoints, tag;
    bool is_verdict;
    char text[400];
} query;

typedef struct {
    int64_t posted, accepted; /* Messages. */
    message *first, *last; /* Those accepted that no receive has asked for yet. */
} correspondent;

struct mailbox {
    int64_t taken, *given; /* Messages and queries: from all, and to each rank. */
    int64_t sends;
    correspondent with[];
};

#define APPEND(text, ...) snprintf(text + strlen(text), sizeof text - strlen(text), __VA_ARGS__)
#define REFUSE(call, why, ...) \
    (snprintf(team_of(call)->message, sizeof team_of(call)->message, __VA_ARGS__), \
     stop(team_of(call), why), fail(call))

static team *team_of(hr_call *call) { return call->ranks->team; }

/* A type is NumPy's character for its kind, times 256, plus its size. */
static int64_t size_of(int64_t type) { return type % 256; }

typedef struct {
    char text[64];
} phrase;

static phrase elements(int64_t count, int64_t type) {
    phrase p = {""};
    char kind = type / 256;
    const char *name = kind == 'f' ? "float" : kind == 'c' ? "complex" : kind == 'u' ? "uint" : "int";
    if (count >= 0) APPEND(p.text, "%lld ", (long long)count);
    if (kind == 'b') APPEND(p.text, "bool");
    else APPEND(p.text, "%s%d", name, 8 * (int)size_of(type));
    return p;
}

static bool give(team *t, message *m, int peer, int tag) {
    return post(t, m, peer, tag) && (t->mailbox->given[peer]++, true);
}

/* Sets `m` to a whole message, or to NULL. One that has been announced is sure to arrive. */
static bool take(team *t, int source, int tag, message **m) {
    bool is_found;
    if (!accept_next(t, source, tag, &is_found)) return false;
    if (!(*m = is_found ? t->incoming : NULL)) return true;
    if (!complete(t, &(*m)->request)) return false;
    t->incoming = (*m)->next, (*m)->next = NULL, t->mailbox->taken++;
    return true;
}

static bool post_query(team *t, const query *q, int peer) {
    message *m = needed(new_message(sizeof *q));
    memcpy(m->data, q, sizeof *q);
    return give(t, m, peer, QUERY);
}

/* Gets the next verdict, or query from a rank that has seen all that this one has posted to it. */
static bool next_query(team *t, query *q) {
    for (message *m; take(t, mpi.any_source, QUERY, &m) && m;) {
        memcpy(q, m->data, sizeof *q), free(m);
        if (q->is_verdict || q->accepted == t->mailbox->with[q->sender].posted) return true;
    }
    return false;
}

static void answer_queries(team *t) {
    for (query q; next_query(t, &q);) {
        if (q.is_verdict || q.checkpoints >= t->checkpoints) continue;
        snprintf(q.text, sizeof q.text,
                 "rank %d waits for a message with tag %lld from rank %d, which has reached %.200s "
                 "without sending it",
                 (int)q.sender, (long long)q.tag, t->rank, *t->doing ? t->doing : "a call of all ranks");
        q.is_verdict = true;
        post_query(t, &q, q.sender);
    }
}

static bool pass_on(team *t, query q, int source, int64_t tag) {
    q.sender = t->rank, q.hops++, q.tag = tag;
    q.accepted = t->mailbox->with[source].accepted, q.checkpoints = t->checkpoints;
    APPEND(q.text, "%s rank %d waits for rank %d with tag %lld", q.hops > 1 ? "," : "the ranks are in a deadlock:",
           t->rank, source, (long long)tag);
    return post_query(t, &q, source);
}

static message *unqueue(correspondent *from, int64_t tag) {
    for (message **link = &from->first, *before = NULL, *m; (m = *link); before = m, link = &m->next) {
        if (((head *)m->data)->tag != tag) continue;
        if (!(*link = m->next)) from->last = before;
        return m;
    }
    return NULL;
}

/* The oldest message from `source` with this tag, for the caller to free. NULL fails the call. */
static message *await_message(hr_call *call, int source, int64_t tag) {
    team *t = team_of(call);
    correspondent *from = &t->mailbox->with[source];
    message *m = unqueue(from, tag);
    for (int64_t polls = 0, due = POLLS_PER_QUERY; !m; polls++) {
        if (!take(t, source, PAYLOAD, &m)) return fail(call), NULL;
        if (m) {
            from->accepted++;
            if (((head *)m->data)->tag == tag) break;
            *(from->first ? &from->last->next : &from->first) = m, from->last = m, m = NULL;
            continue;
        }
        for (query q; polls % POLLS_PER_LOOK == POLLS_PER_LOOK - 1 && next_query(t, &q);) {
            if (q.is_verdict || q.origin == t->rank) return REFUSE(call, BROKEN, "%s", q.text), NULL;
            if (q.hops < t->size) pass_on(t, q, source, tag);
        }
        if (polls >= due) {
            due += POLLS_PER_QUERY + most(polls - POLLS_BEFORE_SLEEP, 0) / 2;
            pass_on(t, (query){.origin = t->rank}, source, tag);
        }
        if (t->outcome != GOING || !sweep_outgoing(t) || !may_wait(t, polls)) return fail(call), NULL;
    }
    return m;
}

/* One transfer to or from `peer`, in as many messages as it takes. */
typedef struct {
    hr_call *call;
    bool sends;
    int peer;
    head head;
    int64_t done, used; /* Bytes: of the transfer, and of the message in hand. */
    message *current;
} stream;

static bool open_message(stream *s) {
    s->used = sizeof(head);
    if (s->sends) {
        int64_t left = s->head.count * size_of(s->head.type) - s->done;
        s->current = needed(new_message(sizeof(head) + least(left, hr_ranks_longest_piece)));
        return memcpy(s->current->data, &s->head, sizeof(head));
    }
    if (!(s->current = await_message(s->call, s->peer, s->head.tag))) return false;
    head found = *(head *)s->current->data;
    if (found.count == s->head.count && found.type == s->head.type) return true;
    free(s->current);
    return REFUSE(s->call, MISUSED, "rank %d sent %s with tag %lld, but rank %d receives %s", s->peer,
                  elements(found.count, found.type).text, (long long)found.tag, s->call->rank,
                  elements(s->head.count, s->head.type).text);
}

static bool close_message(stream *s) {
    team *t = team_of(s->call);
    message *m = s->current;
    s->current = NULL;
    if (!s->sends) return free(m), true;
    t->mailbox->with[s->peer].posted++, t->messages++, t->bytes += m->bytes - sizeof(head);
    return give(t, m, s->peer, PAYLOAD) || fail(s->call);
}

/* Moves the next bytes of the transfer. With none, it moves one empty message. */
static bool flow(stream *s, char *data, int64_t bytes) {
    do {
        if (!s->current && !open_message(s)) return false;
        char *place = s->current->data + s->used;
        int64_t length = least(bytes, s->current->bytes - s->used);
        memcpy(s->sends ? place : data, s->sends ? data : place, length);
        data += length, bytes -= length, s->used += length, s->done += length;
        if (s->used == s->current->bytes && !close_message(s)) return false;
    } while (bytes);
    return true;
}

static bool move(hr_call *call, bool sends, int peer, head h, const void *data) {
    return flow(&(stream){call, sends, peer, h}, (char *)data, h.count * size_of(h.type));
}

static bool is_rank(hr_call *call, int64_t peer, const char *operation, const char *role) {
    int size = team_of(call)->size;
    return (0 <= peer && peer < size) ||
           REFUSE(call, MISUSED, "rank %d calls %s with %s=%lld, but the ranks are 0 to %d", call->rank,
                  operation, role, (long long)peer, size - 1);
}

static bool is_tag(hr_call *call, int64_t tag) {
    return tag >= 0 || REFUSE(call, MISUSED, "a tag cannot be negative, but rank %d gives %lld",
                              call->rank, (long long)tag);
}

static bool send_to(hr_call *call, int64_t count, int64_t type, int64_t to, int64_t tag, const void *data) {
    team *t = team_of(call);
    if (!is_rank(call, to, "send", "to") || !is_tag(call, tag)) return false;
    if (!move(call, true, to, (head){tag, count, type}, data)) return false;
    /* A rank that only sends must still free what has left, and hear an alarm. */
    bool is_due = !(++t->mailbox->sends % POLLS_PER_LOOK);
    if ((is_due || t->bytes_in_flight > 1 << 20) && !sweep_outgoing(t)) return fail(call);
    return !is_due || may_wait(t, POLLS_PER_LOOK - 1) || fail(call);
}

static bool receive_from(hr_call *call, int64_t count, int64_t type, int64_t source, int64_t tag, void *data) {
    return is_rank(call, source, "receive", "source") && is_tag(call, tag) &&
           move(call, false, source, (head){tag, count, type}, data);
}

static void open_mailbox(team *t) {
    t->mailbox = needed(calloc(1, sizeof *t->mailbox + t->size * sizeof(correspondent)));
    t->mailbox->given = needed(calloc(t->size, sizeof(int64_t)));
    t->checkpoints = 0;
}

/* Waits for all ranks to end the call, and leaves nothing under way. */
static bool empty_mailbox(hr_call *call) {
    team *t = team_of(call);
    struct mailbox *own = t->mailbox;
    strcpy(t->doing, "the end of the call");
    if (!hr_ranks_agree(t, -1)) return fail(call);
    if (!COLLECTIVE(MPI_Iallreduce, mpi.in_place, own->given, t->size, mpi.int64, mpi.sum)) return fail(call);
    int sender = -1;
    head found = {0};
    for (int64_t polls = 0; !polls || own->taken < own->given[t->rank] || t->outgoing; polls++) {
        if (polls) pause_after(polls);
        message *m;
        for (int peer = 0; peer < t->size; peer++) {
            if ((m = own->with[peer].first)) sender = peer, found = *(head *)m->data;
            if (own->taken == own->given[t->rank]) continue;
            if (!take(t, peer, PAYLOAD, &m)) return fail(call);
            if (m && sender < 0) sender = peer, found = *(head *)m->data;
            free(m);
        }
        if (!take(t, mpi.any_source, QUERY, &m) || (free(m), !sweep_outgoing(t))) return fail(call);
    }
    return sender < 0 ||
           REFUSE(call, BROKEN, "rank %d sent %s with tag %lld to rank %d, which never received it", sender,
                  elements(found.count, found.type).text, (long long)found.tag, t->rank);
}

static void close_mailbox(team *t) {
    for (int peer = 0; peer < t->size; peer++)
        for (message *m = t->mailbox->with[peer].first, *next; m; m = next) next = m->next, free(m);
    free(t->mailbox->given), free(t->mailbox), t->mailbox = NULL;
}
