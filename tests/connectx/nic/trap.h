/* Lets the NIC see each doorbell before the next is written. */
#ifndef CONNECTX_TRAP_H
#define CONNECTX_TRAP_H

void trap_doorbells(void);

#endif
