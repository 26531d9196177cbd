/* The choice among the compiled versions of the vectorised code. */
#ifndef SC_DISPATCH_H
#define SC_DISPATCH_H

typedef enum { SC_PORTABLE, SC_NEON, SC_AVX2, SC_AVX512, SC_AVX512_VNNI } sc_instruction_set;

/* Whether this build has that version, and both the CPU and the system can run it. */
int sc_can_run(sc_instruction_set set);

/* Requires sc_can_run(set), and no call in flight. The portable version is used until then. */
void sc_use(sc_instruction_set set);

sc_instruction_set sc_in_use(void);

#endif
